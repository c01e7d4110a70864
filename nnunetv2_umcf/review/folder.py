"""The folder of a review. It holds nothing else, so that it can be mailed as it is."""

import shutil
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.inference.folders import digest_of_file
from nnunetv2_umcf.review.case import Case
from nnunetv2_umcf.review.cohort import Cohort
from nnunetv2_umcf.review.examine import examine
from nnunetv2_umcf.review.flags import in_order_of_need
from nnunetv2_umcf.review.page import PICTURES, render_page
from nnunetv2_umcf.review.table import write_table
from text_priors.access import guarded_path
from text_priors.errors import name_some

PAGE, TABLE = "index.html", "cases.csv"
_MARKER = ".umcf-review"  # the digests of the tables that were written here
_DRAFT = ".partial-pictures"


def write_review(cohort: Cohort, folder: Path) -> list[Case]:
    """Return the cases in the page's order. An earlier review stays whole until every case has been drawn."""
    _require_own(folder)
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    (folder / _MARKER).touch()
    stems = {case_id: draft / f"{number:04d}" for number, case_id in enumerate(cohort.case_ids, 1)}
    examined = map_cases(lambda case_id: examine(cohort, case_id, stems[case_id]), stems, "Reviewing")
    cases, reports = in_order_of_need(examined.values()), cohort.reports.files.values()

    (folder / PAGE).unlink(missing_ok=True)  # so that no page ever shows another case's pictures
    shutil.rmtree(folder / PICTURES, ignore_errors=True)
    draft.rename(folder / PICTURES)
    with guarded_path(folder / TABLE, reports) as table, (folder / _MARKER).open("a") as marker:
        write_table(cohort, cases, table)
        print(digest_of_file(table), file=marker, flush=True)
    with guarded_path(folder / PAGE, reports) as page:
        page.write_text(render_page(cohort, cases), encoding="utf-8")
    return cases


def _require_own(folder: Path) -> None:
    held = {path.name for path in folder.glob("[!.]*")}
    if foreign := sorted(held - {PAGE, TABLE, PICTURES} if (folder / _MARKER).exists() else held):
        raise UmcfError(f"{folder} holds {name_some(foreign, 3)}, which no review wrote. Name a new or empty folder.")
    if TABLE in held and digest_of_file(folder / TABLE) not in (folder / _MARKER).read_text().split():
        raise UmcfError(f"{folder / TABLE} was edited, and would be overwritten. Move it, or name another folder.")
