"""The output folder of a prediction: what may go there, and the record of what made each mask.

A folder holds the masks of one model. Files are deleted before the record changes, and entered before they are
written, so that this holds after a kill at any point.
"""

import hashlib
import shutil
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import read_json, write_json
from nnunetv2_umcf.files.images import is_whole
from nnunetv2_umcf.files.results import RECORD
from text_priors.errors import name_some

DATA_FOLDERS = ("imagesTr", "imagesTs", "labelsTr", "labelsTs", "gt_segmentations")
STOCK_RECORD = "predict_from_raw_data_args.json"  # every prediction leaves one, nnU-Net's own too
FORMAT = 1

Origin = dict[str, Any]  # all that a mask depends on beside the model: its images, its report and the options


def digest_of_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def refuse_to_overwrite(output: Path) -> None:
    """A prediction writes dataset.json, plans.json and <case> masks, which are names that nnU-Net's own data have."""
    output = output.resolve()
    of_dataset = (output / "dataset.json").exists() and any((output / name).is_dir() for name in DATA_FOLDERS)
    of_model = (output / "plans.json").exists() and any(output.glob("fold_*/checkpoint_*.pth"))
    in_dataset = output.name in DATA_FOLDERS and (output.parent / "dataset.json").exists()
    if of_dataset or of_model or in_dataset:
        raise UmcfError(
            f"The output folder {output} belongs to a dataset or a model, whose files a prediction "
            "would overwrite or mix with its own. Name a new folder."
        )


@dataclass(frozen=True)
class OutputFolder:
    """Several processes may share one, as under nnU-Net's -num_parts."""

    path: Path
    model: Mapping[str, Any]
    ending: str

    def begin(self, wanted: Mapping[str, Origin | None], named: Collection[str]) -> set[str]:
        """Remove what is out of date, and return the masks that are not.

        Args:
            wanted: The masks that this process is to make, without their ending. None is a case that is refused.
            named: The masks of the whole prediction, with those of its other parts.
        """
        refuse_to_overwrite(self.path)
        self.path.mkdir(parents=True, exist_ok=True)
        with self._record() as record:
            cases, other_model = record["cases"], record["model"] != self.model
            doomed = {*wanted, *(cases if other_model else ())}
            self._require_predicted(doomed, cases)
            if others := sorted(name for name in doomed - {*named} if self._files(name)[0].exists()):
                raise UmcfError(
                    f"{self.path} holds masks of {name_some(others)} that another model made, or that do not record "
                    "their model. This prediction would be mixed with them. Name a new folder."
                )
            current = {
                name for name, origin in wanted.items() if origin and origin == cases.get(name, {}).get("origin")
            }
            current = set() if other_model else {name for name in current if is_whole(self._files(name)[0])}
            for name in doomed - current:
                self._remove(name)
                cases.pop(name, None)
            busy = tuple(f".partial-{name}." for name in cases.keys() - wanted.keys() if "mask" not in cases[name])
            for draft in self.path.glob(".partial-*"):
                if not draft.name.startswith(busy):
                    shutil.rmtree(draft)
            record["model"] = self.model
        return current

    def has_probabilities(self, name: str) -> bool:
        _, probabilities, properties = self._files(name)
        return zipfile.is_zipfile(probabilities) and properties.is_file()

    @contextmanager
    def writing(self, name: str, origin: Origin, notes: Mapping[str, Any]) -> Iterator[None]:
        with self._record() as record:
            self._require_same_model(record)
            record["cases"][name] = {"origin": origin, **notes}
        yield
        with self._record() as record:
            if record["model"] != self.model:
                self._remove(name)
            self._require_same_model(record)
            record["cases"][name]["mask"] = digest_of_file(self._files(name)[0])

    def describe(self, files: Mapping[str, object]) -> None:
        """Write JSON files beside the masks."""
        with self._record():
            for name, content in files.items():
                write_json(content, self.path / name)

    def _files(self, name: str) -> list[Path]:
        return [self.path / f"{name}{ending}" for ending in (self.ending, ".npz", ".pkl")]

    def _remove(self, name: str) -> None:
        for path in self._files(name):
            path.unlink(missing_ok=True)

    def _require_predicted(self, names: Collection[str], cases: Mapping[str, Any]) -> None:
        def is_precious(name: str) -> bool:
            mask = self._files(name)[0]
            if name not in cases or not mask.exists():
                return mask.exists()
            return "mask" in cases[name] and cases[name]["mask"] != digest_of_file(mask) and is_whole(mask)

        if precious := sorted(self._files(name)[0].name for name in filter(is_precious, names)):
            raise UmcfError(
                f"{self.path} holds masks that no prediction wrote, or that were edited since: {name_some(precious)}. "
                "They would be overwritten. Name a new folder, or move them."
            )

    def _require_same_model(self, record: Mapping[str, Any]) -> None:
        if record["model"] != self.model:
            raise UmcfError(f"Another model has begun to predict into {self.path}. Give each a folder of its own.")

    @contextmanager
    def _record(self) -> Iterator[dict[str, Any]]:
        """The record, which is written back unless the block fails."""
        with FileLock(self.path / f".{RECORD}.lock"):
            record = read_json(self.path / RECORD) if (self.path / RECORD).exists() else self._unrecorded()
            if record["format"] > FORMAT:
                raise UmcfError(f"{self.path} was written by a later release. Upgrade, or name a new folder.")
            yield record
            write_json(record, self.path / RECORD)

    def _unrecorded(self) -> dict[str, Any]:
        """Stock nnU-Net says that a folder holds predictions, but not whose."""
        masks = self.path.glob(f"[!.]*{self.ending}") if (self.path / STOCK_RECORD).exists() else ()
        return {"format": FORMAT, "model": None, "cases": {mask.name.removesuffix(self.ending): {} for mask in masks}}


def note_reports(folder: Path, had_report: Mapping[str, bool], part: int | None = None) -> str:
    """Write which cases had a report, keeping the entries of cases predicted earlier, and return a summary."""
    path = folder / ("reports_used.json" if part is None else f"reports_used_{part}.json")
    write_json({**(read_json(path) if path.exists() else {}), **had_report}, path)
    with_report = sum(had_report.values())
    return (
        f"{with_report} of {len(had_report)} cases have a report; {len(had_report) - with_report} get the generic "
        f"prior. {path} says which."
    )
