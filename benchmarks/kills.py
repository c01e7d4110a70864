"""Kills convert, priors, train and predict at random moments, and checks that the same command then finishes.

    python -m benchmarks.kills --out DIR [--kills 5]

The results must equal, to the byte or to the weight, those of a run that was left alone.
"""

import argparse
import os
import random
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.workspace import Workspace
from nnunetv2_umcf.demo.phantoms import write_phantoms
from nnunetv2_umcf.demo.run import ENCODER
from nnunetv2_umcf.files.datasets import PREPROCESSED, RAW
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from text_priors import CACHE_NAME

TRAINER = "nnUNetTrainerUMCF"


def contents(folder: Path, pattern: str = "*.nii.gz") -> dict[Path, bytes]:
    files = (path for path in folder.rglob(pattern) if not any(part.startswith(".") for part in path.parts))
    return {path: path.read_bytes() for path in files}


def torture(
    space: Workspace, line: list[Any], reset: list[Path], result: Callable[[], Any], kills: int, quiet: float
) -> None:
    """Each kill hits a fresh start. `quiet` is the share of the run, at its start, in which it only imports."""

    def clear() -> None:
        for path in reset:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    clear()
    seconds, expected, rng, landed = space.run(*line).seconds, result(), random.Random(0), 0
    assert expected
    while landed < kills:
        clear()
        process, delay = space.start(*line), seconds * rng.uniform(quiet, 0.98)
        time.sleep(delay)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            landed += 1
            space.run(*line)
            if result() != expected:
                raise SystemExit(f"After a kill at {delay:.1f} s, the result differs from an unbroken run's.")
            print(f"Killed at {delay:.1f} of {seconds:.1f} s: finished with the same result.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--kills", type=int, default=5, help="for each of the four commands")
    args = parser.parse_args()
    space = Workspace(args.out)
    cases, reports, predicted = space.root / "cases", space.root / "reports", space.root / "predicted"
    raw, preprocessed = (space.root / place / "Dataset001_BraTS2020" for place in (RAW, PREPROCESSED))
    write_phantoms(cases, reports, range(1, 11))

    convert = ["umcf convert {} --edition 2020 --dataset 1 --reports {}", cases, reports]
    torture(space, convert, [raw, preprocessed], lambda: contents(raw, "*.*"), args.kills, 0.5)
    space.run("nnUNetv2_plan_and_preprocess -d 1 -c 3d_fullres -np 1 -npfp 1")
    cache = preprocessed / CACHE_NAME
    torture(space, ["umcf priors 1 --encoder {}", ENCODER], [cache], cache.read_bytes, args.kills, 0.6)

    space.run("umcf configure 1 phantom --set epochs=10 iterations_per_epoch=3 validation_iterations=1")
    model = space.model(1, "phantom", TRAINER)

    def trained() -> list[Any]:
        weights = read_checkpoint(model / "fold_0" / "checkpoint_final.pth")["network_weights"]
        return [contents(model), *(tensor.numpy().tobytes() for tensor in weights.values())]

    torture(space, [f"nnUNetv2_train 1 phantom 0 -tr {TRAINER} -device cpu --c"], [model], trained, args.kills, 0.35)
    predict = f"nnUNetv2_predict -i {{}} -o {{}} -d 1 -c phantom -f 0 -tr {TRAINER} -device cpu --disable_tta"
    line = [f"{predict} --continue_prediction", raw / "imagesTr", predicted]
    space.run("umcf priors {} --encoder {}", raw / "imagesTr", ENCODER)
    torture(space, line, [predicted], lambda: contents(predicted), args.kills, 0.65)


if __name__ == "__main__":
    main()
