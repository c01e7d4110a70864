"""`umcf configure`."""

import argparse

from nnunetv2_umcf.configure import PRESETS, configure
from nnunetv2_umcf.files.datasets import find_dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="N", help="a dataset's number or name")
    parser.add_argument("name", metavar="NAME", help="the configuration to add or change")
    parser.add_argument("--preset", choices=PRESETS, help="default: the preset called NAME, if there is one")
    parser.add_argument("--set", type=_assignment, nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    parser.add_argument("--plans", default="nnUNetPlans", help="the plans' name, as for nnUNetv2_train -p")


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


def run(args: argparse.Namespace) -> None:
    entry = configure(find_dataset(args.dataset), args.name, args.preset, dict(args.set), args.plans)
    for key, value in entry.items():
        if not isinstance(value, dict):
            print(f"{key}: {value}")
    if "inherits_from" not in entry:
        print(f"Planning again will erase these changes to {args.name}; it keeps configurations with other names.")
    plans = "" if args.plans == "nnUNetPlans" else f" -p {args.plans}"
    print(f"Next: nnUNetv2_train {args.dataset} {args.name} 0{plans} -tr TRAINER")
