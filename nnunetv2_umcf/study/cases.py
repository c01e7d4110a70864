"""The cases on which a study's models are scored: groups of test cases, or the folds' validation cases."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnunetv2_umcf.brats.patients import PATIENT_KEY, patients_of, shared_patients
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.cases import find_cases
from nnunetv2_umcf.files.datasets import Dataset, channel_names, read_json
from nnunetv2_umcf.files.images import read_headers
from nnunetv2_umcf.inspection.references import References, ReferenceSource
from nnunetv2_umcf.inspection.regions import Labels
from nnunetv2_umcf.priors import cache_of
from nnunetv2_umcf.study.design import Design
from text_priors import Reports, read_reports
from text_priors.choice import choose_reports
from text_priors.errors import name_some


@dataclass(frozen=True)
class Group:
    name: str
    folder: Path
    files: dict[str, list[Path]]
    references: References


class HeldOut:
    def __init__(self, design: Design) -> None:
        self.design, self.dataset = design, Dataset(design.dataset)
        self.dataset_json = read_json(self.dataset.preprocessed / "dataset.json")
        self.labels, self.channels = Labels.of_dataset(self.dataset_json), channel_names(self.dataset_json)
        self.groups = list(self._folds() if design.folds else self._test_groups())

    @property
    def case_ids(self) -> dict[str, list[str]]:
        return {group.name: list(group.files) for group in self.groups}

    def groups_for(self, fold: str) -> list[Group]:
        return [group for group in self.groups if fold == "all" or group.name == fold]

    def group_of(self, case_id: str) -> Group:
        return next(group for group in self.groups if case_id in group.files)

    def reports(self) -> dict[str, Reports]:
        """By group. Without --reports, a fold's cases have those that training read."""
        source, cases = self.design.report_source, [case for group in self.groups for case in group.files]
        given = read_reports(source, cases) if source else None
        if given and not given.phrases:
            raise UmcfError(f"{source} has no report for any of the cases that are scored.\n{given.summary()}")
        return {g.name: choose_reports(g.files, g.folder, cache_of(g.folder), given) for g in self.groups}

    def check(self, training_cases: Collection[str]) -> None:
        """Find now what would otherwise show only after the first training."""
        cases = [case for group in self.groups for case in group.files]
        if twice := [case for case, count in Counter(cases).items() if count > 1]:
            raise UmcfError(f"{name_some(twice, 3)} would be scored twice. Give each case one group or fold.")
        patients = patients_in({*training_cases, *cases}, self.dataset_json)
        if not self.design.folds and (shared := shared_patients(training_cases, cases, patients)):
            raise UmcfError(
                f"The models would be tested on patients that they were trained on ({name_some(shared, 3)}). "
                "Name other test cases, or cross-validate with --folds."
            )
        for group in self.groups:
            group.references.require(group.files)

        def read_reference(case_id: str) -> None:
            group = self.group_of(case_id)
            group.references.read(case_id, read_headers(group.files[case_id])[0])

        map_cases(read_reference, cases, "Checking")

    def _test_groups(self) -> Iterator[Group]:
        for name, folder, *edition in self.design.test:
            source = ReferenceSource(ReferenceSource.beside(Path(folder)), *edition)
            try:
                yield Group(name, Path(folder), self._find(Path(folder)), References(source, self.labels))
            except UmcfError as error:
                hint = f"A group's own edition follows its folder: --test {name} {folder} EDITION."
                raise UmcfError(f"Test group {name}: {error}" + f" {hint}" * ("--edition" in str(error))) from None

    def _folds(self) -> Iterator[Group]:
        images, splits = self.dataset.raw / "imagesTr", read_json(self.dataset.splits_file)
        files, references = self._find(images), References(ReferenceSource(self.dataset.raw / "labelsTr"), self.labels)
        for fold in self.design.folds:
            if int(fold) not in range(len(splits)):
                raise UmcfError(f"There is no fold {fold}: {self.dataset.splits_file} has 0 to {len(splits) - 1}.")
            cases = sorted(splits[int(fold)]["val"])
            if lacking := [case for case in cases if case not in files]:
                raise UmcfError(f"{images} lacks {name_some(lacking, 3)}, of fold {fold}. Restore the raw dataset.")
            yield Group(fold, images, {case: files[case] for case in cases}, references)

    def _find(self, folder: Path) -> dict[str, list[Path]]:
        return find_cases(folder, self.channels, self.dataset_json["file_ending"])


def patients_in(case_ids: Collection[str], dataset_json: dict[str, Any]) -> dict[str, str]:
    """The dataset's expression for a patient need not fit the names of another site's test cases."""
    pattern = dataset_json.get(PATIENT_KEY)
    fitting = {case for case in case_ids if pattern and re.search(pattern, case)}
    return patients_of(sorted(fitting), pattern) | patients_of(sorted({*case_ids} - fitting))
