"""The demo's steps, each through the command that a user would type."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from nnunetv2_umcf.demo.fingerprint import write_fingerprint
from nnunetv2_umcf.demo.phantoms import write_phantoms
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import PREPROCESSED, RAW, RESULTS
from text_priors import swap_sides

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"  # 90 MB, where BiomedCLIP is 784 MB
MARKER = ".umcf-demo"
TRAINING_CASES, TEST_CASES = range(1, 21), range(21, 27)
SHOWN = ("train_loss", "Mean Validation", "have a report")  # the lines of the commands' output that are passed on


def run_demo(out: Path, encoder: str = ENCODER) -> tuple[Path, dict[str, Path]]:
    """Return the dataset's folder, and the predictions made with true reports and with the other side named."""
    if out.exists() and any(out.iterdir()):
        if not (out / MARKER).exists():
            raise UmcfError(f"{out} holds other files. Name a new or empty folder with --out.")
        for made in ("phantoms", "predictions", RAW, PREPROCESSED, RESULTS):
            shutil.rmtree(out / made, ignore_errors=True)
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    (out / "demo.log").write_text("")
    encoder = str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder

    print("Drawing phantoms. Their reports are made from their labels, which no real dataset may do.")
    phantoms = out / "phantoms"
    write_phantoms(phantoms / "train", phantoms / "reports", TRAINING_CASES)
    write_phantoms(phantoms / "test", phantoms / "reports", TEST_CASES, orientations=("LPS", "RAS", "LAS"))
    _run(out, "umcf convert phantoms/train --edition 2020 --dataset 1 --reports phantoms/reports --test phantoms/test")
    (dataset,) = (out / RAW).glob("Dataset001_*")
    write_fingerprint(out / PREPROCESSED / dataset.name, len(TRAINING_CASES))
    planning = "nnUNetv2_plan_and_preprocess -d 1 -c 3d_fullres -np 1"
    _run_together(out, [planning, f"umcf priors 1 --encoder {shlex.quote(encoder)}"])
    _run(out, "umcf configure 1 phantom")
    _run(out, "nnUNetv2_train 1 phantom 0 -tr nnUNetTrainerUMCF -device cpu")

    other_side = shutil.copytree(dataset / "imagesTs", phantoms / "other_side")
    for report in other_side.glob("*.txt"):
        report.write_text(swap_sides(report.read_text(encoding="utf-8")), encoding="utf-8")
    predictions, commands = {}, []
    for name, images in (("true report", dataset / "imagesTs"), ("other side named", other_side)):
        predictions[name] = out / "predictions" / name.replace(" ", "_")
        folders = f"-i {images.relative_to(out).as_posix()} -o {predictions[name].relative_to(out).as_posix()}"
        commands.append(f"nnUNetv2_predict {folders} -d 1 -c phantom -f 0 -tr nnUNetTrainerUMCF -device cpu")
    _run_together(out, commands)
    return dataset, predictions


def _run_together(out: Path, commands: list[str]) -> None:
    """Most of their time goes on importing torch, which takes one core."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(_run, out), commands))


def _run(out: Path, command: str) -> None:
    print(f"$ {command}\n", end="", flush=True)  # in one piece, beside another thread
    environment = {**os.environ, **{name: str(out.resolve() / name) for name in (RAW, PREPROCESSED, RESULTS)}}
    # This environment's commands, even if it is not activated.
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    environment["PYTHONUNBUFFERED"] = "1"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
    lines = []
    with (
        (out / "demo.log").open("a", encoding="utf-8") as log,
        subprocess.Popen(shlex.split(command), cwd=out, env=environment, **pipes) as process,  # type: ignore[call-overload]
    ):
        for line in process.stdout:
            lines.append(line)
            log.write(line)
            if any(word in line for word in SHOWN):
                print(f"  {line}", end="", flush=True)
    if process.returncode:
        raise UmcfError(f"That command failed. The end of {out / 'demo.log'}:\n{''.join(lines[-8:])}")
