"""Does the text do anything? One model, scored with true, shuffled, side-swapped and no reports."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nnunetv2_umcf.brats.patients import PATIENT_KEY, patients_of
from nnunetv2_umcf.errors import UmcfError, naming
from nnunetv2_umcf.evaluation.folds import finished_folds, validated_cases
from nnunetv2_umcf.evaluation.intervals import Interval, paired_interval
from nnunetv2_umcf.evaluation.overlap import region_dice
from nnunetv2_umcf.files.datasets import Dataset
from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.images import check_headers
from nnunetv2_umcf.files.results import VALIDATION
from nnunetv2_umcf.inference.predictor import UmcfPredictor
from nnunetv2_umcf.inspection.references import References, ReferenceSource
from nnunetv2_umcf.inspection.regions import Labels
from nnunetv2_umcf.inspection.scan import OTHER_SIDE, Scan, side_of_share
from text_priors import EncoderId, Phrase, Prior, encode_phrases, swap_sides, tumour_side

CONDITIONS = ("true", "shuffled", "side-swapped", "none")


@dataclass
class TextEffect:
    dice: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by case, condition and region
    wrong_side: dict[str, str] = field(default_factory=dict)  # the side that the report names
    without_report: list[str] = field(default_factory=list)  # left out
    patient_pattern: str | None = None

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
        patients = list(patients_of(self.dice, self.patient_pattern).values())
        return paired_interval(self.case_means(condition), self.case_means("true"), patients)


def effect_on_images(predictor: UmcfPredictor, images: Path, references: ReferenceSource | None = None) -> TextEffect:
    effect = TextEffect()
    _add_cases(effect, predictor, images, references or ReferenceSource(ReferenceSource.beside(images)))
    return effect


def effect_out_of_fold(
    model: Path, folds: Sequence[str] | None, load: Callable[[str], UmcfPredictor], references: ReferenceSource | None
) -> TextEffect:
    """Each fold, which `load` gives, on its own validation cases."""
    effect = TextEffect()
    for fold in folds or map(str, finished_folds(model, VALIDATION)):
        held_out = validated_cases(model / f"fold_{fold}" / VALIDATION) if fold != "all" else None
        if held_out is None:
            raise UmcfError(f"Fold {fold} has no finished validation on unseen cases. Name test cases with -i.")
        predictor = load(fold)
        raw = Dataset(predictor.engine.plan.plans.dataset_name).raw
        _add_cases(effect, predictor, raw / "imagesTr", references or ReferenceSource(raw / "labelsTr"), held_out)
    if not effect.dice:
        raise UmcfError("None of the validation cases has a report. Name other cases with -i.")
    return effect


def _add_cases(
    effect: TextEffect,
    predictor: UmcfPredictor,
    images: Path,
    source: ReferenceSource,
    only: Collection[str] | None = None,
) -> None:
    """Add the cases in `images`, or `only` those, to `effect`. Shuffled reports come from all cases in `images`."""
    engine, plan, cases = predictor.engine, predictor.engine.plan, predictor.find_cases(images)
    priors = predictor.find_priors(images, cases)
    if engine.encoder and len(priors) < 2:
        raise UmcfError(f"{len(priors)} case(s) in {images} have a report; shuffling needs two. Name them: --reports.")
    wanted = [case_id for case_id in cases if only is None or case_id in only]
    scored = [case_id for case_id in wanted if case_id in priors or not engine.encoder]
    effect.without_report += [case_id for case_id in wanted if case_id not in scored]
    effect.patient_pattern = plan.dataset_json.get(PATIENT_KEY)
    labels = Labels.of_dataset(plan.dataset_json)
    references = References(source, labels)
    references.require(scored)
    check_headers({case_id: cases[case_id] for case_id in scored})
    shuffled = shuffle_reports(priors)
    swapped = swap_reports({case: priors[case] for case in scored}, engine.encoder) if engine.encoder else {}

    for case_id in tqdm(scored, "Predicting", unit="case"):
        image, properties = engine.read(case_id, cases[case_id])
        scan = Scan.read(dict(zip(engine.channel_names, cases[case_id], strict=True)))
        in_ras = scan.in_ras(references.read(case_id, scan.header))
        reference = reorient(in_ras, "RAS", Grid.of(image, properties).orientation)
        with naming(case_id):
            case = engine.prepare(image, properties)
        texts = [priors.get(case_id), shuffled.get(case_id), swapped.get(case_id), None] if engine.encoder else [None]
        masks = [plan.restore(engine.predict_case(case, text).logits, case.properties)[0] for text in texts]
        scores = [region_dice(mask, reference, plan.dataset_json) for mask in masks]
        effect.dice[case_id] = dict(zip(CONDITIONS, cycle(scores)))
        named = tumour_side(priors[case_id].phrases) if case_id in priors else None
        if named and named == OTHER_SIDE.get(side_of_share(scan.share_on_right(labels.tumour(in_ras)))):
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
