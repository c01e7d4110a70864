"""`umcf study`."""

import argparse
import json
import re
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from nnunetv2_umcf.cli.report_options import add_report_options, report_source
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import find_dataset
from nnunetv2_umcf.study.commands import arguments_of, run_in_turn
from nnunetv2_umcf.study.design import RECORD, Design, Study
from nnunetv2_umcf.study.models import MODELS, SETS, models_named
from text_priors.errors import name_some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="N", help="a preprocessed dataset's number or name")
    parser.add_argument("-o", "--out", required=True, type=Path, metavar="DIR", help="the study's folder")
    parser.add_argument("--device", "-device", choices=("cuda", "cpu"), default="cuda", help="default: %(default)s")

    rows = parser.add_argument_group("rows, which can be added later")
    names = [*SETS, *MODELS]
    rows.add_argument(
        "--models", nargs="+", choices=names, metavar="NAME", help=f"{', '.join(names)} (default: controls)"
    )
    rows.add_argument("--seeds", nargs="+", type=int, metavar="N", help="default: 0")
    rows.add_argument("--vary", nargs="+", type=_changes, metavar="KEY=VALUE", help="a further row of UMCF for each")

    design = parser.add_argument_group("what all rows share, which is fixed when the study begins")
    design.add_argument("-c", "--configuration", metavar="NAME", help="default: 3d_fullres")
    design.add_argument("-p", "--plans", metavar="NAME", help="default: nnUNetPlans")
    design.add_argument("--set", nargs="+", action="extend", type=_assignment, metavar="KEY=VALUE", help="settings")
    design.add_argument("--small-transformers", action="store_true", help="UNETRs that a short training can fit")
    scored = design.add_mutually_exclusive_group()
    scored.add_argument(
        "--test",
        nargs="+",
        action="append",
        metavar=("NAME FOLDER", "EDITION"),
        help="a group of test cases with masks; repeat it for more (default: imagesTs, if there is labelsTs)",
    )
    scored.add_argument("--folds", nargs="+", type=int, metavar="N", help="cross-validate instead")
    design.add_argument("--exact", action="store_true", help="predict with nnU-Net's every tile and flip")
    design.add_argument("--disable-tta", action="store_true", help="predict without flips")
    add_report_options(parser, "<case>.txt beside the scored images")

    step = parser.add_argument_group("on a cluster").add_mutually_exclusive_group()
    step.add_argument("--list", action="store_true", help="print a command for each training that is left")
    step.add_argument("--run", metavar="NAME", help="do one of them")
    step.add_argument("--collect", action="store_true", help="write the tables and figures of what is finished")


def run(args: argparse.Namespace) -> None:
    if args.run:
        from nnunetv2_umcf.study.job import do_run

        study = _continued(args)
        do_run(study, study.run_named(args.run), args.device)
        return
    with redirect_stdout(sys.stderr):  # what --list prints is read by a shell
        study = _continued(args) if args.collect else _planned(args)
    if args.list:
        for left in study.unfinished:
            print(shlex.join(["umcf", *arguments_of(study, left, args.device)]))
        return
    if not args.collect:
        run_in_turn(study, args.device)

    from nnunetv2_umcf.study.collect import collect

    print(f"{collect(study)}\n\nThe tables and figures are in {study.folder}.")
    if study.unfinished:
        raise UmcfError(f"Not finished, and left out of the tables: {name_some(r.name for r in study.unfinished)}.")


def _continued(args: argparse.Namespace) -> Study:
    study = Study.read(args.out)
    study.require_design(_design_options(args))
    return study


def _planned(args: argparse.Namespace) -> Study:
    begun = (args.out / RECORD).exists()
    if begun and not (args.models or args.seeds or args.vary):
        return _continued(args)

    from nnunetv2_umcf.study.planning import ask_for, begin

    study = _continued(args) if begun else begin(args.out, Design(**_design_options(args)))
    last = [run for run in study.runs if run.name in study.wanted]
    if args.models or args.vary or not begun:
        models, changes = models_named(args.models or ["UMCF" if args.vary else "controls"]), args.vary or []
    else:
        models, changes = [run.model for run in last if not run.change], [run.change for run in last if run.change]
    ask_for(study, models, args.seeds or [0], changes)
    return study


def _design_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as the record holds them."""
    source = report_source(args)
    given = {option.name: getattr(args, option.name) for option in fields(Design)} | {
        "dataset": find_dataset(args.dataset).name,
        "set": dict(assignment.split("=", 1) for assignment in args.set or ()),
        "test": _groups(args.test or []),
        "folds": [str(fold) for fold in sorted(set(args.folds or ()))],
        "reports": source and json.loads(json.dumps(asdict(source), default=lambda path: str(path.resolve()))),
    }
    return {name: value for name, value in given.items() if value}


def _groups(given: list[list[str]]) -> list[list[str]]:
    names = {words[0].lower() for words in given if len(words) in (2, 3) and re.fullmatch(r"\w[\w .-]*", words[0])}
    if len(names) < len(given):
        raise UmcfError("Each --test takes a name of its own, a folder, and perhaps an edition: --test site2 DIR 2023")
    return [[name, str(Path(folder).resolve()), *edition] for name, folder, *edition in given]


def _assignment(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return text


def _changes(text: str) -> str:
    return " ".join(map(_assignment, text.split() or [text]))
