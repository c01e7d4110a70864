"""From a study's finished trainings to its tables and figures."""

from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import read_json
from nnunetv2_umcf.inspection.planes import save_figure
from nnunetv2_umcf.study.cases import HeldOut, patients_in
from nnunetv2_umcf.study.design import Study
from nnunetv2_umcf.study.figures import draw_cases, draw_differences, typical_cases
from nnunetv2_umcf.study.models import ABLATIONS, TRUE, Run
from nnunetv2_umcf.study.results import Results, Row
from nnunetv2_umcf.study.tables import study_markdown, write_scores
from text_priors.atomic import atomic_path
from text_priors.errors import name_some

TABLES, SCORES, DIFFERENCES, CASES = "study.md", "scores.csv", "study.png", "cases.png"


def collect(study: Study) -> str:
    """Write the tables and figures of all that is finished, and return the tables."""
    held_out, design = HeldOut(study.design), study.design
    finished = {run: read_json(path) for run in study.runs if (path := study.result_file(run)).exists()}
    cases = [case for group in study.groups.values() for case in group]
    results = Results.of(finished, patients_in(cases, held_out.dataset_json))
    if not results.overlaps:
        raise UmcfError(f"No model of the study in {study.folder} is finished. --list shows what is left to do.")

    groups = {f"fold {name}" if design.folds else name: own for name, own in study.groups.items()}
    settings = "".join(f" {key}={value}" for key, value in design.set.items())
    parts = [
        f"# A study of {design.dataset}",
        f"Configuration: `{design.configuration}{settings}`. Scored on {len(cases)} cases that the model which "
        f"predicts them has not seen: {', '.join(groups)}.",
        *([f"Not finished: {name_some(run.name for run in study.unfinished)}."] if study.unfinished else []),
        study_markdown(results, groups),
    ]
    with atomic_path(study.folder / TABLES) as draft:
        draft.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    write_scores(results, groups, study.folder / SCORES)
    if results.contrasts or results.ablations:
        save_figure(draw_differences(results), study.folder / DIFFERENCES)
    ranks = typical_cases(results)
    masks = {case_id: _masks_of(case_id, study, held_out, results) for case_id in ranks}
    save_figure(draw_cases(held_out, ranks, masks), study.folder / CASES)
    return "\n\n".join(parts)


def _masks_of(case_id: str, study: Study, held_out: HeldOut, results: Results) -> dict[Row, Path]:
    """Those of each model's first seed. The ablations would make the figure too wide."""
    rows = [row for row in results.costs if not (row.change or row.model in ABLATIONS)] or list(results.costs)
    fold = study.group_of(case_id) if study.design.folds else "all"
    runs = {row: Run(row.model, row.change, min(results.overlaps[row]), fold) for row in rows}
    ending = held_out.dataset_json["file_ending"]
    return {row: Path(f"{study.mask_stem(run, TRUE, case_id)}{ending}") for row, run in runs.items()}
