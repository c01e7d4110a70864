"""Entry point. Each command is a module beside this one, with `add_arguments(parser)` and `run(args)`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "demo": "Run the whole path on generated phantoms, on a CPU",
    "convert": "Turn a BraTS download into an nnU-Net dataset",
    "configure": "Add a configuration with other settings to a dataset's plans",
    "phrases": "Show how reports are read, without an encoder",
    "priors": "Build or refresh the text-prior cache of a dataset or an image folder",
    "predict": "Segment cases with one of our models or a stock nnU-Net model",
    "evaluate": "Score predictions against reference masks",
    "postprocess": "Fit or apply the small-ET and small-component rules",
    "submit": "Check predictions and pack them for a BraTS upload",
    "compare": "Compare models over their folds, with paired intervals",
    "study": "Train the papers' models at equal steps, and write their tables and figures",
    "review": "Write a page and a table of a cohort's masks, with the cases that need a look first",
    "text-effect": "Score a model with true, shuffled, side-swapped and no reports",
    "explain": "Draw what the fusion did for one case",
    "doctor": "Show what is installed and in use, and what is wrong",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="umcf", description="Report-guided tumour segmentation for nnU-Net v2.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary + ".")
        # Only the chosen command is imported: most need torch or SimpleITK, which take seconds.
        if words[:1] == [name]:
            module = import_module(f"{__package__}.{name.replace('-', '_')}")
            module.add_arguments(command)
    args = parser.parse_args(words)

    from nnunetv2_umcf.errors import UmcfError
    from text_priors.errors import TextPriorError

    try:
        module.run(args)
    except (UmcfError, TextPriorError, OSError) as error:
        print(f"umcf {args.command}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
