"""Options of the commands that read reports."""

import argparse
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from text_priors import ReportSource


def add_report_options(parser: argparse.ArgumentParser, default: str | None = "<case>.txt beside the images") -> None:
    """`default` says what is read without --reports. With None, the path is the positional argument PATH."""
    group = parser.add_argument_group("reports")
    if default is None:
        group.add_argument("reports", type=Path, metavar="PATH", help="a report, a folder of reports, or a table")
    else:
        group.add_argument("--reports", type=Path, metavar="PATH", help=f"a folder or table (default: {default})")
    group.add_argument("--case-column", metavar="NAME", help="the column, or JSON field, that names the case")
    group.add_argument(
        "--report-column",
        action="append",
        default=[],
        dest="report_columns",
        metavar="NAME",
        help="the column that holds the report; repeat it to join several",
    )
    group.add_argument("--date-column", metavar="NAME", help="of a case's several rows, take the earliest by this")
    group.add_argument("--id-map", type=Path, metavar="TABLE", help="each row lists the names of one case")


def report_source(args: argparse.Namespace) -> ReportSource | None:
    options = args.case_column, tuple(args.report_columns), args.date_column, args.id_map
    if args.reports is None and any(options):
        raise UmcfError("The column options and --id-map say how to read --reports. Give that too.")
    return None if args.reports is None else ReportSource(args.reports, *options)
