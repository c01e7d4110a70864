"""nnU-Net's predictor interface over our engine: the same arguments and outputs, and each case's own report."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nnunetv2_umcf.errors import UmcfError, naming
from nnunetv2_umcf.files.batch import available_cpus, map_cases, refuse, try_cases
from nnunetv2_umcf.files.cases import NO_FILE, given_files, try_find_cases
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.images import ONLY_WITH_DROPOUT, clean_sequences, read_headers
from nnunetv2_umcf.files.results import FINAL
from nnunetv2_umcf.inference.engine import Engine, Predicted, Prepared
from nnunetv2_umcf.inference.export import Segmented, reorient_case, save
from nnunetv2_umcf.inference.folders import STOCK_RECORD, Origin, OutputFolder, digest_of_file, note_reports
from nnunetv2_umcf.inference.pipeline import run_pipeline
from nnunetv2_umcf.model.device import limit_torch_threads
from nnunetv2_umcf.priors import case_name_of, case_priors, unreadable_reports
from text_priors import Prior, ReportSource, TextPriorError, encode_reports

Source = str | Path | Sequence[Sequence[str]]
Destination = str | Path | Sequence[str] | None


Cases = dict[str, list[Path]]


@dataclass
class UmcfPredictor:
    """Predicts with our models and with stock ones."""

    engine: Engine
    reports: ReportSource | Path | None = None  # a folder or table, in place of <case>.txt
    report: str | None = None  # the text itself, for a single case
    allow_missing: bool = False  # whether a sequence without a file is absent, as one that is 0 everywhere is

    def predict_from_files(
        self,
        list_of_lists_or_source_folder: Source,
        output_folder_or_list_of_truncated_output_files: Destination,
        save_probabilities: bool = False,
        overwrite: bool = True,
        num_processes_preprocessing: int = 3,
        num_processes_segmentation_export: int = 3,
        folder_with_segs_from_prev_stage: str | None = None,
        num_parts: int = 1,
        part_id: int = 0,
    ) -> list[Any]:
        arguments = {name: value for name, value in locals().items() if name != "self"}
        source, destination = list_of_lists_or_source_folder, output_folder_or_list_of_truncated_output_files
        limit_torch_threads()
        all_cases, faults = self._try_find_cases(source)
        stems = _output_stems(all_cases, destination, self._ending)
        share = list(all_cases)[part_id::num_parts]
        complete = [case_id for case_id in share if all_cases[case_id]]
        doubts, header_faults = try_cases(lambda case_id: self._check_headers(all_cases[case_id]), complete, "Checking")
        priors, report_faults = self._try_priors(source, all_cases)
        cases = {case_id: all_cases[case_id] for case_id in doubts if case_id not in report_faults}
        faults += [*header_faults, *(report_faults[case_id] for case_id in share if case_id in report_faults)]
        origins = map_cases(lambda case_id: self._origin(cases[case_id], priors.get(case_id)), cases, "Reading")

        model, name_of = self.engine.describe_model(), {case_id: stem.name for case_id, stem in stems.items()}
        folders = {case_id: OutputFolder(stem.parent, model, self._ending) for case_id, stem in stems.items()}
        for folder, case_ids in _by_folder(folders):
            own = [case_id for case_id in case_ids if case_id in share]
            current = folder.begin({name_of[c]: origins.get(c) for c in own}, [name_of[c] for c in case_ids])
            plan, stock_record = self.engine.plan, json.loads(json.dumps(arguments, default=str))
            folder.describe(
                {STOCK_RECORD: stock_record, "dataset.json": plan.dataset_json, "plans.json": plan.plans.plans}
            )
            if self.engine.encoder:
                had_report = {name_of[case_id]: case_id in priors for case_id in own if case_id in cases}
                print(note_reports(folder.path, had_report, part_id if num_parts > 1 else None))
            for case_id in () if overwrite else own:
                if name_of[case_id] in current and (
                    not save_probabilities or folder.has_probabilities(name_of[case_id])
                ):
                    del cases[case_id]

        order = ", ".join(f"_{number:04d} {name}" for number, name in enumerate(self.engine.channel_names))
        print(f"Predicting {len(cases)} of the {len(all_cases)} cases. The model's channels are {order}.")
        places = {case_id: place for place, case_id in enumerate(cases, 1)}

        def read(case_id: str) -> Prepared:
            image, properties = self.engine.read(case_id, cases[case_id])
            with naming(case_id):
                case = self.engine.prepare(image, properties)
            return case._replace(doubts=[*doubts[case_id], *case.doubts])

        def compute(case_id: str, case: Prepared) -> tuple[Prepared, Predicted]:
            print(f"{case_id} ({places[case_id]} of {len(cases)})", flush=True)
            _print_notes(case)
            with naming(case_id):
                return case, self.engine.predict_case(case, priors.get(case_id))

        def write(case_id: str, done: tuple[Prepared, Predicted]) -> Any:
            case, predicted = done
            result = self._as_the_plans_read(
                self._restore(case, predicted, save_probabilities), given_files(cases[case_id])[0]
            )
            if not stems:
                return self._deliver(result, None)
            notes = {
                "doubts": case.doubts,
                "background_cleared": case.cleared,
                "absent": case.absent,
                "agreement": predicted.agreement,
            }
            with folders[case_id].writing(name_of[case_id], origins[case_id], notes):
                return self._deliver(result, stems[case_id])

        # On a CPU the network has use for every core, so more threads would only hold more cases in memory.
        most = 1 if self.engine.device.type == "cpu" else available_cpus()
        readers, writers = (
            min(max(n, 1), most) for n in (num_processes_preprocessing, num_processes_segmentation_export)
        )
        return run_pipeline(list(cases), read, compute, write, readers, writers, faults)

    def predict_from_files_sequential(
        self,
        list_of_lists_or_source_folder: Source,
        output_folder_or_list_of_truncated_output_files: Destination,
        save_probabilities: bool = False,
        overwrite: bool = True,
        folder_with_segs_from_prev_stage: str | None = None,
    ) -> list[Any]:
        source, destination = list_of_lists_or_source_folder, output_folder_or_list_of_truncated_output_files
        return self.predict_from_files(source, destination, save_probabilities, overwrite, 1, 1)

    def predict_single_npy_array(
        self,
        input_image: np.ndarray,
        image_properties: dict[str, Any],
        segmentation_previous_stage: None = None,
        output_file_truncated: str | None = None,
        save_or_return_probabilities: bool = False,
        report: str | None = None,
    ) -> Any:
        """Take an image and its properties as one of nnU-Net's SimpleITK readers gives them, and the report's text."""
        if "sitk_stuff" not in image_properties:
            raise UmcfError("The properties do not say which side is left. Read the image with nnU-Net's SimpleITKIO.")
        if len(input_image) != len(self.engine.channel_names):
            raise UmcfError(
                f"The image has {len(input_image)} channels, but the model needs {self.engine.channel_names}."
            )
        given = Grid.of(input_image, image_properties).orientation
        wanted = self.engine.facts.orientation if self.engine.facts else given
        image, properties = reorient_case(input_image.astype(np.float32), image_properties, wanted)
        clean_sequences(image, self.engine.channel_names, may_lack=self.engine.may_lack_sequences)
        doubts = self.engine.checker.check_header(Grid.of(image, properties))
        prior = self._prior_of(report)
        case = self.engine.prepare(image, properties)
        _print_notes(case._replace(doubts=[*doubts, *case.doubts]))
        result = self._restore(case, self.engine.predict_case(case, prior), save_or_return_probabilities)
        return self._deliver(result.reoriented(given), Path(output_file_truncated) if output_file_truncated else None)

    def predict_from_list_of_npy_arrays(
        self,
        image_or_list_of_images: np.ndarray | list[np.ndarray],
        segs_from_prev_stage_or_list_of_segs_from_prev_stage: None,
        properties_or_list_of_properties: dict | list[dict],
        truncated_ofname: str | list[str] | None,
        num_processes: int = 3,
        save_probabilities: bool = False,
        num_processes_segmentation_export: int = 3,
        reports: str | list[str | None] | None = None,
    ) -> list[Any]:
        def each(given: Any) -> list[Any]:
            return given if isinstance(given, list) else [given] * (len(images) if given is None else 1)

        images = image_or_list_of_images if isinstance(image_or_list_of_images, list) else [image_or_list_of_images]
        cases = zip(images, each(properties_or_list_of_properties), each(truncated_ofname), each(reports), strict=True)
        return [
            self.predict_single_npy_array(image, properties, None, stem, save_probabilities, report)
            for image, properties, stem, report in cases
        ]

    def find_cases(self, source: Source) -> Cases:
        cases, faults = self._try_find_cases(source)
        refuse(faults)
        return cases

    def find_priors(self, source: Source, cases: Cases) -> dict[str, Prior]:
        """The priors of the cases that have a report."""
        if self.report is not None:
            if len(cases) > 1:
                raise UmcfError(f"--report is one case's, but {source} holds {len(cases)}. Use --reports for several.")
            return {case_id: prior for case_id in cases if (prior := self._prior_of(self.report))}
        if self.engine.encoder is None:
            if self.reports:
                raise self._takes_no_text()
            return {}
        folder = Path(source) if isinstance(source, str | Path) else None
        known = {case_id: given_files(files) for case_id, files in cases.items() if files or folder}
        return case_priors(known, folder, self.engine.encoder, self.reports)

    @property
    def _ending(self) -> str:
        return self.engine.plan.dataset_json["file_ending"]

    def _try_find_cases(self, source: Source) -> tuple[Cases, list[str]]:
        """A faulty case has no files."""
        names = self.engine.channel_names
        if self.allow_missing and not self.engine.may_lack_sequences:
            raise UmcfError(f"This model needs all of {', '.join(names)}. {ONLY_WITH_DROPOUT}")
        if isinstance(source, str | Path):
            return try_find_cases(Path(source), names, self._ending, may_lack=self.allow_missing)
        if not source:
            raise UmcfError("The list of cases is empty.")
        cases: Cases = {}
        faults = []
        for files in ([*map(Path, paths)] for paths in source):
            case_id = case_name_of(files[0])
            if case_id in cases:
                case_id = str(files[0])  # such as patient_1/image_0000.nii.gz, for a list of output names
            cases[case_id] = files if len(files) == len(names) else []
            if not cases[case_id]:
                faults.append(f"Case {case_id} has {len(files)} files, but the model needs {names}.")
        return cases, faults

    def _try_priors(self, source: Source, cases: Cases) -> tuple[dict[str, Prior], dict[str, str]]:
        """A report beside the images that cannot be read costs only its own case. Returns such faults, by case."""
        try:
            return self.find_priors(source, cases), {}
        except TextPriorError:
            faults = unreadable_reports(cases, Path(source) if isinstance(source, str | Path) else None)
            if self.reports or self.report or not faults:
                raise
        return self.find_priors(source, {name: files for name, files in cases.items() if name not in faults}), faults

    def _check_headers(self, files: Sequence[Path]) -> list[str]:
        return self.engine.checker.check_header(read_headers(files)[0].grid)

    def _origin(self, files: Sequence[Path], prior: Prior | None) -> Origin:
        report = prior and hashlib.sha256(repr(prior.phrases).encode()).hexdigest()[:16]
        return {
            "images": [None if path == NO_FILE else digest_of_file(path) for path in files],
            "report": report,
            **self.engine.describe_options(),
        }

    def _prior_of(self, report: str | None) -> Prior | None:
        if not report:
            return None
        if self.engine.encoder is None:
            raise self._takes_no_text()
        prior = encode_reports({"case": report}, self.engine.encoder).get("case")
        if prior is None:
            print("The report states no finding, so the generic prior is used.")
        return prior

    def _takes_no_text(self) -> UmcfError:
        return UmcfError(f"{self.engine.trainer_name} takes no text, so it cannot use a report. Leave that out.")

    def _restore(self, case: Prepared, predicted: Predicted, with_probabilities: bool) -> Segmented:
        restored = self.engine.plan.restore(predicted.logits, case.properties, with_probabilities)
        return Segmented(*restored, case.properties)

    def _as_the_plans_read(self, result: Segmented, image_file: Path) -> Segmented:
        """Ensembling adds up the arrays of several models and writes them with the plans' reader."""
        if not self.engine.plan.reorients:
            result = result.reoriented(result.properties["sitk_stuff"]["original_orientation"])
        reader = self.engine.plan.plans.image_reader_writer_class
        if result.probabilities is not None and reader.__name__.startswith("Nibabel"):
            result.properties.update(reader().read_seg(str(image_file))[1])
        return result

    def _deliver(self, result: Segmented, stem: Path | None) -> Any:
        if stem is None:
            return result.mask if result.probabilities is None else (result.mask, result.probabilities)
        return save(result, stem, self._ending)


def load_predictor(
    model: Path,
    folds: Sequence[int | str] | None = None,
    *,
    checkpoint: str = FINAL,
    reports: ReportSource | Path | None = None,
    fast: bool = False,
    exact: bool = False,
    mirror: bool = True,
    trust_inputs: bool = False,
    allow_missing: bool = False,
    device: str | None = None,
) -> UmcfPredictor:
    """A predictor for a model's folder, with all its finished folds unless `folds` names some."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    devices = [*(["cuda"] if gpus else []), *gpus, "cpu"]
    if device and device not in devices:
        raise UmcfError(f"There is no device {device!r} here. Choose from: {', '.join(devices)}.")
    limit_torch_threads()
    engine = Engine.load(Path(model), folds, checkpoint, torch.device(device or devices[0]))
    engine.scheme = "exact" if exact else "fast" if fast else engine.scheme
    engine.trust_inputs = trust_inputs
    if not mirror:
        engine.window = replace(engine.window, mirror_axes=())
    return UmcfPredictor(engine, reports, allow_missing=allow_missing)


def _output_stems(cases: Cases, destination: Destination, ending: str) -> dict[str, Path]:
    if destination is None:
        return {}
    if isinstance(destination, str | Path):
        if twice := [case_id for case_id in cases if Path(case_id).name != case_id]:
            raise UmcfError(f"{twice[0]} has the name of another case. Give a list of output names, or rename it.")
        stems = {case_id: Path(destination, case_id) for case_id in cases}
    else:
        stems = dict(zip(cases, map(Path, destination), strict=True))
    inputs = {path.resolve() for files in cases.values() for path in files}
    masks = [Path(f"{stem}{ending}").resolve() for stem in stems.values()]
    refuse([f"The mask {mask} would overwrite an input image. Rename it." for mask in masks if mask in inputs])
    if len(set(masks)) < len(masks):
        raise UmcfError("Two cases have the same output name. Give each its own.")
    return stems


def _by_folder(folders: Mapping[str, OutputFolder]) -> list[tuple[OutputFolder, list[str]]]:
    case_ids = defaultdict(list)
    for case_id, folder in folders.items():
        case_ids[folder.path].append(case_id)
    return [(folders[ids[0]], ids) for ids in case_ids.values()]


def _print_notes(case: Prepared) -> None:
    if case.absent:
        print(f"  WARNING: predicted without {', '.join(case.absent)}.")
    if case.cleared:
        print(f"  The background of {', '.join(case.cleared)} was not 0, and was cleared.")
    for doubt in case.doubts:
        print(f"  WARNING: {doubt}")
