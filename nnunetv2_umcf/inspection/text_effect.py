"""Does the text do anything? One model, scored with true, shuffled, side-swapped and no reports."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from nnunetv2_umcf.brats.editions import patient_of
from nnunetv2_umcf.brats.labels import recorded_edition, relabel
from nnunetv2_umcf.brats.mask_folders import open_references
from nnunetv2_umcf.errors import UmcfError, naming
from nnunetv2_umcf.evaluation.folds import finished_folds, validated_cases
from nnunetv2_umcf.evaluation.intervals import Interval, paired_interval
from nnunetv2_umcf.evaluation.overlap import region_dice
from nnunetv2_umcf.files.cases import find_masks
from nnunetv2_umcf.files.datasets import Dataset
from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.images import check_headers, read_mask
from nnunetv2_umcf.files.results import VALIDATION
from nnunetv2_umcf.files.volumes import Header, read_header
from nnunetv2_umcf.frame import case_frame
from nnunetv2_umcf.inference.predictor import UmcfPredictor
from text_priors import EncoderId, Phrase, Prior, encode_phrases, swap_sides
from text_priors.errors import name_some

CONDITIONS = ("true", "shuffled", "side-swapped", "none")
OTHER_SIDE: dict[str | None, str] = {"left": "right", "right": "left"}
CLEAR_MAJORITY = 0.75  # of a tumour's volume, for it to count as lying on one side


@dataclass
class TextEffect:
    dice: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by case, condition and region
    wrong_side: dict[str, str] = field(default_factory=dict)  # the side that the report names
    without_report: list[str] = field(default_factory=list)  # left out

    @property
    def regions(self) -> list[str]:
        return list(next(iter(self.dice.values()))["true"])

    def region_means(self, condition: str) -> list[float]:
        """Each region's mean Dice over the cases."""
        return np.mean([list(case[condition].values()) for case in self.dice.values()], axis=0).tolist()

    def case_means(self, condition: str) -> list[float]:
        """Each case's mean Dice over the regions."""
        return [float(np.mean(list(case[condition].values()))) for case in self.dice.values()]

    def change_from_true(self, condition: str) -> Interval:
        return paired_interval(self.case_means(condition), self.case_means("true"), list(map(patient_of, self.dice)))


def effect_on_images(predictor: UmcfPredictor, images: Path, references: Path | None) -> TextEffect:
    """Without `references`, the masks are those of labelsTs beside imagesTs, or else those among the images."""
    effect, folder = TextEffect(), images.absolute()  # "." has no name
    labels = folder.parent / folder.name.replace("images", "labels")
    _add_cases(effect, predictor, images, references or (labels if labels.is_dir() else images))
    return effect


def effect_out_of_fold(
    model: Path, folds: Sequence[str] | None, load: Callable[[str], UmcfPredictor], references: Path | None
) -> TextEffect:
    """Each fold, which `load` gives, on its own validation cases."""
    effect = TextEffect()
    for fold in folds or map(str, finished_folds(model, VALIDATION)):
        held_out = validated_cases(model / f"fold_{fold}" / VALIDATION) if fold != "all" else None
        if held_out is None:
            raise UmcfError(f"Fold {fold} has no finished validation on unseen cases. Name test cases with -i.")
        predictor = load(fold)
        raw = Dataset(predictor.engine.plan.plans.dataset_name).raw
        _add_cases(effect, predictor, raw / "imagesTr", references or raw / "labelsTr", held_out)
    if not effect.dice:
        raise UmcfError("None of the validation cases has a report. Name other cases with -i.")
    return effect


def _add_cases(
    effect: TextEffect, predictor: UmcfPredictor, images: Path, references: Path, only: Collection[str] | None = None
) -> None:
    """Add the cases in `images`, or `only` those, to `effect`. Shuffled reports come from all cases in `images`."""
    engine, plan, cases = predictor.engine, predictor.engine.plan, predictor.find_cases(images)
    priors = predictor.find_priors(images, cases)
    if engine.encoder and len(priors) < 2:
        raise UmcfError(f"{len(priors)} case(s) in {images} have a report; shuffling needs two. Name them: --reports.")
    wanted = [case_id for case_id in cases if only is None or case_id in only]
    scored = [case_id for case_id in wanted if case_id in priors or not engine.encoder]
    effect.without_report += [case_id for case_id in wanted if case_id not in scored]
    read_reference = _reference_reader(references, plan.dataset_json, scored)
    check_headers({case_id: cases[case_id] for case_id in scored})
    shuffled = shuffle_reports(priors)
    swapped = swap_reports({case: priors[case] for case in scored}, engine.encoder) if engine.encoder else {}

    for case_id in tqdm(scored, "Predicting", unit="case"):
        image, properties = engine.read(case_id, cases[case_id])
        header = read_header(cases[case_id][0])
        reference = read_reference(case_id, header)
        reference = reorient(reference, header.grid.orientation, Grid.of(image, properties).orientation)
        with naming(case_id):
            case = engine.prepare(image, properties)
        texts = [priors.get(case_id), shuffled.get(case_id), swapped.get(case_id), None] if engine.encoder else [None]
        masks = [plan.restore(engine.predict_case(case, text).logits, case.properties)[0] for text in texts]
        scores = [region_dice(mask, reference, plan.dataset_json) for mask in masks]
        effect.dice[case_id] = dict(zip(CONDITIONS, cycle(scores)))
        named = reported_side(priors[case_id].phrases) if case_id in priors else None
        tumour = np.isin(reference, plan.labels.foreground_labels)
        if named and OTHER_SIDE[named] == tumour_side(tumour, case.properties, plan.plans.transpose_forward):
            effect.wrong_side[case_id] = named


def shuffle_reports(priors: Mapping[str, Prior]) -> dict[str, Prior]:
    """A seeded cycle through the cases, so that none keeps its own report."""
    order = np.random.default_rng(0).permutation(sorted(priors)).tolist()
    return {case_id: priors[donor] for case_id, donor in zip(order, order[1:] + order[:1], strict=True)}


def swap_reports(priors: Mapping[str, Prior], encoder: EncoderId) -> dict[str, Prior]:
    """Exchange left and right in each phrase's words and in its side."""
    phrases = {
        case_id: tuple(Phrase(swap_sides(p.text), p.status, OTHER_SIDE.get(p.side, p.side)) for p in prior.phrases)
        for case_id, prior in priors.items()
    }
    return encode_phrases(phrases, encoder)


def reported_side(phrases: Sequence[Phrase]) -> str | None:
    """The side that more than half of the present findings with a side are on, if it is left or right."""
    sides = Counter(phrase.side for phrase in phrases if phrase.status == "present" and phrase.side)
    return next((side for side in OTHER_SIDE.values() if 2 * sides[side] > sides.total()), None)


def tumour_side(tumour: np.ndarray, properties: Mapping[str, Any], transpose_forward: Sequence[int]) -> str | None:
    """The hemisphere that clearly holds most of a (z, y, x) mask, if one does."""
    cropped = tumour.transpose(transpose_forward)[tuple(slice(*span) for span in properties["bbox_used_for_cropping"])]
    if not cropped.any():
        return None
    towards_right = case_frame(properties, transpose_forward, cropped.shape)[0]
    right = np.mean(np.argwhere(cropped) @ towards_right[:3] + towards_right[3] > 0)
    return "right" if right >= CLEAR_MAJORITY else "left" if 1 - right >= CLEAR_MAJORITY else None


def _reference_reader(
    folder: Path, dataset_json: Mapping[str, Any], case_ids: Sequence[str]
) -> Callable[[str, Header], np.ndarray]:
    """A function that gives a case's reference in the model's labels, on the grid of an image's header."""
    edition = recorded_edition(dataset_json)
    masks = open_references(folder, edition) if edition else None
    paths = masks.paths if masks else find_masks(folder)
    if missing := [case_id for case_id in case_ids if case_id not in paths]:
        raise UmcfError(f"{folder} has no mask for {name_some(missing)}. Name the right folder with --references.")

    def read(case_id: str, like: Header) -> np.ndarray:
        if masks is None:
            return read_mask(paths[case_id], like)[0]
        mask, _ = masks.read(case_id, like)
        relabel(mask, masks.edition.labels, masks.edition.dataset_labels, paths[case_id])
        return mask

    return read
