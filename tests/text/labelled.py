"""The model-labelled reports in this folder's tables."""

from pathlib import Path


def labelled(name):
    """Each report, with the other cells of its row."""
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return {row[0].replace("\\n", "\n"): row[1:] for row in (line.split("\t") for line in lines if line[0] != "#")}


FINDINGS = labelled("labelled_findings.tsv") | labelled("hospital_findings.tsv")
IDENTIFIERS = labelled("identifier_reports.tsv") | labelled("more_identifier_reports.tsv")
