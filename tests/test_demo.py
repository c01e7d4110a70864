import re
import subprocess
import sysconfig

import pytest

from nnunetv2_umcf.cli.main import main


def test_the_report_decides_which_twin_is_segmented(request, tmp_path):
    """The test that shapes and gradients cannot give: a U-Net is free to ignore its bottleneck."""
    if not request.config.getoption("--demo"):
        pytest.skip("takes minutes and downloads an encoder: pass --demo")
    printed = subprocess.check_output([f"{sysconfig.get_path('scripts')}/umcf", "demo"], cwd=tmp_path, text=True)
    dice = {name: float(value) for name, value in re.findall(r"Test Dice, (.*): (.*)", printed)}
    assert dice["true report"] >= 0.85
    assert dice["other side named"] <= 0.20
    assert (tmp_path / "umcf-demo" / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_leaves_other_peoples_folders_alone(tmp_path, capsys):
    (tmp_path / "nnUNet_results").mkdir()
    assert main(["demo", "--out", str(tmp_path)]) == 1
    assert "holds other files" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["nnUNet_results"]
