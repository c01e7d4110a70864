"""cases.csv."""

from collections.abc import Sequence
from pathlib import Path

from nnunetv2_umcf.evaluation.tables import write_csv
from nnunetv2_umcf.inspection.wording import tags_of
from nnunetv2_umcf.review.case import Case
from nnunetv2_umcf.review.cohort import Cohort
from nnunetv2_umcf.review.flags import flags_of
from text_priors import tumour_enhancement, tumour_side, tumour_size_mm


def write_table(cohort: Cohort, cases: Sequence[Case], path: Path) -> None:
    rows = [_row(cohort, case) for case in cases]
    write_csv(list(rows[0]), (list(row.values()) for row in rows), path)


def _row(cohort: Cohort, case: Case) -> dict[str, object]:
    flags, regions, measures = flags_of(case), cohort.labels.names, case.measures
    phrases = " | ".join(f"[{tags_of(phrase)}] {phrase.text}" for phrase in case.phrases)
    return {
        "case_id": case.case_id,
        "flags": " ".join(dict.fromkeys(flag.name for flag in flags)),
        **{f"{name}_ml": measures and measures.volumes_ml[name] for name in regions},
        "lesions": measures and len(measures.lesions_ml),
        "side": case.side,
        "agreement": case.mean_agreement,
        **{f"{name}_dice": case.dice.get(name) for name in regions if cohort.references},
        "reasons": " ".join(flag.reason for flag in flags),
        "report_side": tumour_side(case.phrases),
        "report_enhancement": tumour_enhancement(case.phrases),
        "report_size_mm": tumour_size_mm(case.phrases),
        # Where a semicolon parts the columns, what follows one could be taken for a formula.
        "report_phrases": " ".join(phrases.replace(";", ",").split()),
    }
