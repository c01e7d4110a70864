"""What all rows of a study share, and the record of it in the study's folder."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import RESULTS, Dataset, nnunet_folder, read_json, write_json
from nnunetv2_umcf.study.models import MODELS, NONE, SHUFFLED, TRUE, Run
from text_priors import ReportSource

RECORD, FORMAT = "study.json", 1
_MASK_FOLDERS = {TRUE: "masks", NONE: "masks_no_reports", SHUFFLED: "masks_shuffled_reports"}


@dataclass(frozen=True)
class Design:
    """The command's options of the same names, as JSON holds them."""

    dataset: str
    plans: str = "nnUNetPlans"
    configuration: str = "3d_fullres"
    set: dict[str, str] = field(default_factory=dict)
    small_transformers: bool = False
    test: list[list[str]] = field(default_factory=list)  # each group's name, folder and perhaps edition
    folds: list[str] = field(default_factory=list)
    reports: dict[str, Any] = field(default_factory=dict)  # the fields of a ReportSource
    exact: bool = False
    disable_tta: bool = False

    @property
    def report_source(self) -> ReportSource | None:
        if not self.reports:
            return None
        paths = {name: self.reports[name] and Path(self.reports[name]) for name in ("path", "id_map")}
        return ReportSource(**{**self.reports, **paths, "report_columns": tuple(self.reports["report_columns"])})


@dataclass
class Study:
    folder: Path
    design: Design
    plans_name: str  # of its own copy of the plans
    groups: dict[str, list[str]]  # the cases of each test group, or of each fold
    runs: list[Run] = field(default_factory=list)  # all that were ever asked for
    wanted: list[str] = field(default_factory=list)  # the names of those that were asked for last

    @classmethod
    def read(cls, folder: Path) -> "Study":
        if not (folder / RECORD).is_file():
            raise UmcfError(f"There is no study in {folder}. Begin it without --run and --collect.")
        record = read_json(folder / RECORD)
        if record["format"] > FORMAT:
            raise UmcfError(f"{folder} was written by a later release. Upgrade, or name a new folder.")
        runs = [Run(**run) for run in record["runs"]]
        return cls(folder, Design(**record["design"]), record["plans_name"], record["groups"], runs, record["wanted"])

    def write(self) -> None:
        record = {"format": FORMAT, "design": asdict(self.design), "plans_name": self.plans_name, "groups": self.groups}
        write_json(
            {**record, "runs": [run._asdict() for run in self.runs], "wanted": self.wanted}, self.folder / RECORD
        )

    def require_design(self, given: dict[str, Any]) -> None:
        """Options that are left out stay as the study was begun."""
        begun = asdict(self.design)
        if changed := [f"{name} {begun[name]}, not {value}" for name, value in given.items() if begun[name] != value]:
            raise UmcfError(f"The study in {self.folder} was begun with {'; '.join(changed)}. Name another --out.")

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.design.dataset)

    @property
    def plans_file(self) -> Path:
        return self.dataset.preprocessed / f"{self.plans_name}.json"

    @property
    def unfinished(self) -> list[Run]:
        return [run for run in self.runs if run.name in self.wanted and not self.result_file(run).exists()]

    def run_named(self, name: str) -> Run:
        for run in self.runs:
            if run.name == name:
                return run
        raise UmcfError(f"The study in {self.folder} has no training {name}. --list shows those that are left.")

    def model_folder(self, run: Run) -> Path:
        name = f"{MODELS[run.model].trainer}__{self.plans_name}__{run.configuration}"
        return nnunet_folder(RESULTS) / self.dataset.name / name

    def run_folder(self, run: Run) -> Path:
        return self.folder / "runs" / run.name

    def group_of(self, case_id: str) -> str:
        return next(name for name, cases in self.groups.items() if case_id in cases)

    def mask_stem(self, run: Run, reports: str, case_id: str) -> Path:
        """Each group has a folder of its own, as its images have, so that `umcf review` can take the two."""
        return self.run_folder(run) / _MASK_FOLDERS[reports] / self.group_of(case_id) / case_id

    def result_file(self, run: Run) -> Path:
        return self.run_folder(run) / "result.json"
