"""Why a case needs a look, and the order of the cases. No reference has a part in either."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nnunetv2_umcf.inspection.scan import OTHER_SIDE
from nnunetv2_umcf.review.case import Case
from nnunetv2_umcf.review.measures import Measures
from text_priors import tumour_enhancement, tumour_side, tumour_size_mm

LEAST_AGREEMENT = 0.88  # as a mean over the regions
MOST_ON_OTHER_SIDE = 0.6  # of the mask's volume
TRACE_OF_ENHANCEMENT_ML = 0.5  # a vessel or the choroid plexus can pass for this much
SIZE_FACTOR, SIZE_SLACK_MM = 1.5, 5  # a report measures in one plane, by eye

# How much each flag moves a case up, on the scale of Dice that is feared lost.
WEIGHTS = {
    "unreadable": 8,
    "no_mask": 8,
    "empty": 4,
    "side": 1,
    "enhancement": 0.3,
    "size": 0.3,
    "missing_scan": 0.2,
    "empty_region": 0.15,
    "doubtful_scan": 0.05,
    "disagreement": 0,  # counts by its amount
}
SHAPE_WEIGHT = 0.1  # small, thin and scattered masks score lower, which also orders those without an agreement


class Flag(NamedTuple):
    name: str
    reason: str


def flags_of(case: Case) -> list[Flag]:
    """The gravest first."""
    flags = list(_of_files(case))
    if case.measures and case.measures.lesions_ml:
        flags += [*_against_report(case, case.measures), *_of_regions(case, case.measures)]
    elif case.measures:
        flags.append(Flag("empty", "The mask holds no tumour."))
    if case.mean_agreement is not None and case.mean_agreement < LEAST_AGREEMENT:
        region = min(case.agreement, key=case.agreement.__getitem__)
        reason = f"Folds or flips disagree, most on {region}, where two of them have a Dice of about "
        flags.append(Flag("disagreement", f"{reason}{case.agreement[region]:.2f}."))
    return sorted(flags, key=lambda flag: -WEIGHTS[flag.name])


def in_order_of_need(cases: Iterable[Case]) -> list[Case]:
    def urgency(case: Case) -> tuple[bool, float]:
        names = {flag.name for flag in flags_of(case)}
        disagreement = 0 if case.mean_agreement is None else 1 - case.mean_agreement
        shape = case.measures.surface_per_mm + case.measures.scattered_share if case.measures else 0
        return bool(names), disagreement + SHAPE_WEIGHT * shape + sum(WEIGHTS[name] for name in names)

    return sorted(cases, key=urgency, reverse=True)


def _of_files(case: Case) -> Iterator[Flag]:
    if case.faults:  # The messages hold paths, which may name the patient.
        yield Flag("unreadable", "A file cannot be read, or does not fit the others. The command's message names it.")
    if not case.has_mask:
        yield Flag("no_mask", "There is no mask. The prediction refused this case, or did not reach it.")
    if case.missing:
        yield Flag("missing_scan", f"Missing or blank: {', '.join(case.missing)}.")
    for doubt in case.doubts:
        yield Flag("doubtful_scan", doubt[:1].upper() + doubt[1:])


def _of_regions(case: Case, measures: Measures) -> Iterator[Flag]:
    """Such a region is either right or wholly missed, and folds that all miss it agree."""
    if measures.volumes_ml.get("TC") == 0:
        yield Flag("empty_region", "The mask has no tumour core.")
    elif measures.volumes_ml.get("ET") == 0 and tumour_enhancement(case.phrases) is None:
        yield Flag("empty_region", "The mask has no enhancing part. See whether T1ce bears that out.")


def _against_report(case: Case, measures: Measures) -> Iterator[Flag]:
    side = tumour_side(case.phrases)
    if case.share_on_right is not None and side in OTHER_SIDE:
        share = case.share_on_right if side == "left" else 1 - case.share_on_right
        if share > MOST_ON_OTHER_SIDE:
            yield Flag("side", f"The report says {side}, but {share:.0%} of the mask is on the {OTHER_SIDE[side]}.")

    stated, volume = tumour_enhancement(case.phrases), measures.volumes_ml.get("ET")
    if stated == "present" and volume == 0:
        yield Flag("enhancement", "The report says that the tumour enhances, but the mask has no enhancing part.")
    if stated == "absent" and volume and volume > TRACE_OF_ENHANCEMENT_ML:
        yield Flag("enhancement", f"The report denies enhancement, but the mask has {volume:.1f} ml of it.")

    if size := tumour_size_mm(case.phrases):  # It may be that of any region: with the oedema, or without.
        shortest, longest = min(measures.lengths_mm.values()), max(measures.lengths_mm.values())
        if not shortest / SIZE_FACTOR - SIZE_SLACK_MM <= size <= longest * SIZE_FACTOR + SIZE_SLACK_MM:
            found = ", ".join(f"{name} {length:.0f} mm" for name, length in measures.lengths_mm.items())
            yield Flag("size", f"The report gives {size:g} mm, but the mask's longest diameters are {found}.")
