"""`umcf phrases`: one JSON line for each phrase of each report."""

import argparse
import json
import sys
from dataclasses import asdict

from nnunetv2_umcf.cli.report_options import add_report_options, report_source
from nnunetv2_umcf.errors import UmcfError
from text_priors import read_reports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    reports = read_reports(report_source(args) or args.reports)
    if not reports.cases:
        raise UmcfError(f"{args.reports} holds no reports. Give a folder of <case>.txt files, or a table itself.")
    for case, phrases in reports.phrases.items():
        for phrase in phrases:
            print(json.dumps({"case_id": case, **asdict(phrase)}))
    print(reports.summary(), file=sys.stderr)
