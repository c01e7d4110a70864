"""`umcf phrases`: one JSON line for each phrase of each report."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a report, a folder of reports, or a table of them")


def run(args: argparse.Namespace) -> None:
    from text_priors import TextPriorError, read_reports
    from text_priors.phrases import phrases_by_case

    reports = read_reports(args.path)
    if not reports.texts and not reports.empty:
        raise TextPriorError(f"{args.path} holds no reports. Give a folder of <case>.txt files, or a table itself.")
    for case, phrases in phrases_by_case(reports.texts).items():
        for phrase in phrases:
            print(json.dumps({"case_id": case, **asdict(phrase)}))
    print(reports.summary(), file=sys.stderr)
