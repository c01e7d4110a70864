"""`umcf demo`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.demo.picture import score_and_draw
from nnunetv2_umcf.demo.run import ENCODER, run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("umcf-demo"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--encoder", default=ENCODER, metavar="E", help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    picture = args.out / "demo.png"
    for name, dice in score_and_draw(*run_demo(args.out, args.encoder), picture).items():
        print(f"Test Dice, {name}: {dice:.3f}")
    print(f"Look at {picture}")
