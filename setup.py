"""Packaging that pyproject.toml cannot express: where the trainers go, and the start-up file that names them."""

from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithDiscovery(build_py):
    """Add a .pth file, so that each Python process tells nnU-Net where our trainers are."""

    def run(self) -> None:
        super().run()
        # An editable wheel is assembled in install_lib, and its trainers stay in the checkout.
        root = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        trainers = "../trainers" if self.editable_mode else "trainers"
        line = f"import nnunetv2_umcf.discovery; nnunetv2_umcf.discovery.register({trainers!r})\n"
        Path(root, "nnunetv2_umcf.pth").write_text(line, encoding="utf-8")


setup(
    packages=[*find_packages(include=["nnunetv2_umcf*", "text_priors*"]), "nnunetv2_umcf.trainers"],
    package_data={"nnunetv2_umcf.review": ["page.html"]},
    package_dir={"nnunetv2_umcf.trainers": "trainers"},
    cmdclass={"build_py": BuildWithDiscovery},
)
