"""nnU-Net's predictor interface over our engine: the same arguments and outputs, and each case's own report."""

import json
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus, refuse
from nnunetv2_umcf.files.cases import find_cases
from nnunetv2_umcf.files.datasets import write_json
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.images import check_headers, clean_sequences
from nnunetv2_umcf.files.results import FINAL
from nnunetv2_umcf.inference import folders
from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.export import Segmented, reorient_case, save
from nnunetv2_umcf.inference.pipeline import run_pipeline
from nnunetv2_umcf.model.device import limit_torch_threads
from text_priors import CACHE_NAME, Prior, encode_reports, load_priors

Source = str | Path | Sequence[Sequence[str]]
Destination = str | Path | Sequence[str] | None


@dataclass
class UmcfPredictor:
    """Predicts with our models and with stock ones. `reports` names a folder or table, in place of <case>.txt."""

    engine: Engine
    reports: Path | None = None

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
        ending, all_cases = self.engine.plan.dataset_json["file_ending"], self.find_cases(source)
        stems = _output_stems(list(all_cases), destination)
        for folder in {stem.parent for stem in stems.values()}:
            folders.refuse_to_overwrite(folder)
        inputs = {path.resolve() for files in all_cases.values() for path in files}
        masks = (Path(f"{stem}{ending}").resolve() for stem in stems.values())
        refuse([f"The mask {mask} would overwrite an input image. Rename it." for mask in masks if mask in inputs])
        cases = dict(list(all_cases.items())[part_id::num_parts])
        if stems and not overwrite:
            cases = {c: f for c, f in cases.items() if not folders.is_finished(stems[c], ending, save_probabilities)}
        print(f"Predicting {len(cases)} of the {len(all_cases)} cases.")
        check_headers(cases)
        priors = self.find_priors(source, all_cases) if cases else {}

        if stems:
            output = next(iter(stems.values())).parent
            output.mkdir(parents=True, exist_ok=True)
            write_json(json.loads(json.dumps(arguments, default=str)), output / "predict_from_raw_data_args.json")
            write_json(self.engine.plan.dataset_json, output / "dataset.json")
            write_json(self.engine.plan.plans.plans, output / "plans.json")
            if self.engine.encoder:
                part = part_id if num_parts > 1 else None
                print(folders.note_reports(output, {case_id: case_id in priors for case_id in cases}, part))
        places = {case_id: place for place, case_id in enumerate(cases, 1)}

        def compute(case_id: str, case: tuple[Tensor, dict]) -> tuple[Tensor, dict]:
            print(f"{case_id} ({places[case_id]} of {len(cases)})", flush=True)
            try:
                return self.engine.predict_case(*case, [priors.get(case_id)])[0], case[1]
            except UmcfError as error:
                raise UmcfError(f"Case {case_id}: {error}") from None

        def write(case_id: str, predicted: tuple[Tensor, dict]) -> Any:
            result = self._as_the_plans_read(self._restore(*predicted, save_probabilities), cases[case_id][0])
            return self._deliver(result, stems.get(case_id))

        def read(case_id: str) -> tuple[Tensor, dict]:
            return self.engine.plan.preprocess(*self.engine.read(case_id, cases[case_id]))

        # On a CPU the network has use for every core, so more threads would only hold more cases in memory.
        most = 1 if self.engine.device.type == "cpu" else available_cpus()
        threads = [min(max(n, 1), most) for n in (num_processes_preprocessing, num_processes_segmentation_export)]
        return run_pipeline(list(cases), read, compute, write, *threads)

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
        clean_sequences(image, self.engine.channel_names)
        prior = (
            encode_reports({"case": report}, self.engine.encoder).get("case")
            if report and self.engine.encoder
            else None
        )
        data, properties = self.engine.plan.preprocess(image, properties)
        (logits,) = self.engine.predict_case(data, properties, [prior])
        result = self._restore(logits, properties, save_or_return_probabilities)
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

    def find_cases(self, source: Source) -> dict[str, list[Path]]:
        ending = self.engine.plan.dataset_json["file_ending"]
        if isinstance(source, str | Path):
            return find_cases(Path(source), self.engine.channel_names, ending)
        cases, faults = {}, [] if source else ["The list of cases is empty."]
        for names in source:
            files = [Path(name) for name in names]
            case_id = files[0].name.rpartition("_")[0] or files[0].name
            if case_id in cases:
                case_id = str(files[0])  # such as patient_1/image_0000.nii.gz, for a list of output names
            if len(files) != len(self.engine.channel_names):
                faults.append(
                    f"Case {case_id} has {len(files)} files, but the model needs {self.engine.channel_names}."
                )
            cases[case_id] = files
        refuse(faults)
        return cases

    def find_priors(self, source: Source, cases: Mapping[str, Sequence[Path]]) -> dict[str, Prior]:
        """The priors of the cases that have a report, from the cache and the reports in each image folder."""
        if self.engine.encoder is None:
            if self.reports:
                raise UmcfError(
                    f"{self.engine.trainer_name} takes no text, so it cannot use {self.reports}. Leave it out."
                )
            return {}
        by_folder, priors = defaultdict(list), {}
        for case_id, files in cases.items():
            by_folder[Path(source) if isinstance(source, str | Path) else files[0].parent].append(case_id)
        for folder, case_ids in by_folder.items():
            cache, chosen = folder / CACHE_NAME, self.reports is not None
            with TemporaryDirectory() as scratch:
                if chosen:  # on a copy: a cache remembers chosen reports, and later predictions would use them unasked
                    cache = Path(shutil.copy(cache, scratch)) if cache.exists() else Path(scratch, CACHE_NAME)
                found = load_priors(cache, case_ids, self.reports or folder, self.engine.encoder, chosen=chosen)
            if found.reports.near_misses:
                print(found.reports.summary())
            priors.update(found.cases)
        return priors

    def _restore(self, logits: Tensor, properties: dict[str, Any], with_probabilities: bool) -> Segmented:
        return Segmented(*self.engine.plan.restore(logits, properties, with_probabilities), properties)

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
        return save(result, stem, self.engine.plan.dataset_json["file_ending"])


def load_predictor(
    model: Path,
    folds: Sequence[int | str] | None = None,
    *,
    checkpoint: str = FINAL,
    reports: Path | None = None,
    fast: bool = False,
    mirror: bool = True,
    device: str | None = None,
) -> UmcfPredictor:
    """A predictor for a model's folder, with all its finished folds unless `folds` names some."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    devices = [*(["cuda"] if gpus else []), *gpus, "cpu"]
    if device and device not in devices:
        raise UmcfError(f"There is no device {device!r} here. Choose from: {', '.join(devices)}.")
    limit_torch_threads()
    engine = Engine.load(Path(model), folds, checkpoint, torch.device(device or devices[0]))
    engine.fast, engine.window = fast, engine.window if mirror else replace(engine.window, mirror_axes=())
    return UmcfPredictor(engine, reports)


def _output_stems(case_ids: list[str], destination: Destination) -> dict[str, Path]:
    if destination is None:
        return {}
    if isinstance(destination, str | Path):
        if twice := [case_id for case_id in case_ids if Path(case_id).name != case_id]:
            raise UmcfError(f"{twice[0]} has the name of another case. Give a list of output names, or rename it.")
        return {case_id: Path(destination, case_id) for case_id in case_ids}
    return dict(zip(case_ids, map(Path, destination), strict=True))
