"""Reading, measuring and drawing one case."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.grid import reorient
from nnunetv2_umcf.files.images import read_mask
from nnunetv2_umcf.inspection.scan import Scan
from nnunetv2_umcf.review.case import Case
from nnunetv2_umcf.review.cohort import Cohort, Files
from nnunetv2_umcf.review.measures import measure
from nnunetv2_umcf.review.pictures import draw_case


def examine(cohort: Cohort, case_id: str, picture_stem: Path) -> Case:
    """A file that cannot be read is noted, and costs only what depends on it."""
    notes, labels, files = cohort.notes.get(case_id, {}), cohort.labels, cohort.images.get(case_id, {})
    case = Case(case_id, case_id in cohort.masks, cohort.reports.phrases.get(case_id, ()), notes.get("doubts", ()))
    short_names = {region.long_name: region.name for region in labels.regions}
    case.agreement = {short_names.get(name, name): value for name, value in notes.get("agreement", {}).items()}
    if case_id in cohort.report_faults:
        case.faults.append(cohort.report_faults[case_id])

    scan = mask = reference = None
    if files:
        with _noting_faults(case):
            scan = _read_scan(files)
    present = (scan.channels if scan else files).keys() - set(notes.get("absent", ()))
    case.missing = [name for name in cohort.channels if name not in present]

    if case.has_mask:
        with _noting_faults(case):
            stored, header = read_mask(cohort.masks[case_id], scan.header if scan else None)
            labels.require_known(stored, header.path)
            header = scan.header if scan else header
            mask = reorient(stored, header.grid.orientation, "RAS")
            case.measures = measure(stored, header.grid, labels)
            case.share_on_right = scan.share_on_right(labels.tumour(mask)) if scan else None
    if cohort.references and case_id in cohort.references and (scan or mask is not None):
        with _noting_faults(case):
            header = scan.header if scan else header
            reference = reorient(cohort.references.read(case_id, header), header.grid.orientation, "RAS")
    if mask is not None and reference is not None:
        case.dice = {name: overlap.dice for name, overlap in labels.overlaps(mask, reference).items()}
    if scan and scan.channels:
        case.pictures = draw_case(scan, labels, mask, reference, picture_stem)
    return case


def _read_scan(files: Files) -> Scan:
    for name, paths in files.items():
        if len(paths) > 1:
            raise UmcfError(f"Its {name} is stored twice, as {' and '.join(map(str, paths))}. Keep one.")
    return Scan.read({name: path for name, (path,) in files.items()})


@contextmanager
def _noting_faults(case: Case) -> Iterator[None]:
    try:
        yield
    except UmcfError as error:
        case.faults.append(str(error))
