"""Saying whose definition each score follows."""

from nnunetv2_umcf.brats.editions import Edition
from nnunetv2_umcf.evaluation.scores import METRICS

_WORDS = ("Dice", "IoU", "Volume similarity", "HD95", "Lesion Dice", "Lesion HD95", "Lesion NSD 0.5", "Lesion NSD 1.0")
_TITLES = dict(zip(METRICS, _WORDS, strict=True))
_SAME_EVERYWHERE = ("dice", "iou", "volume_similarity")
# These have no lesion-wise score that ours could be taken for, and programs read their columns by the plain names.
_PLAIN_COLUMNS = ("2020", "2021", "decathlon")


def title(metric: str, edition: Edition) -> str:
    """For tables. Where we cannot give the edition's official number, it names the scorer that stands in."""
    return f"{_TITLES[metric]} ({edition.scorer.name} scorer)" if _is_borrowed(metric, edition) else _TITLES[metric]


def column_name(metric: str, edition: Edition) -> str:
    """As `title`, for CSV files."""
    if edition.key in _PLAIN_COLUMNS or not _is_borrowed(metric, edition):
        return metric
    return f"{metric}_brats{edition.scorer.name.lower().replace(' ', '_')}"


def convention(edition: Edition) -> str:
    """The definitions behind the scores, in words."""
    scorer = edition.scorer
    penalty = f"{scorer.penalty_mm:g} mm" if scorer.penalty_mm else "the image's diagonal in voxels"
    rules = {"": scorer.rule} | {
        f"{name}: ": r for name, r in scorer.other_rules.items() if name in edition.region_values
    }
    constants = "; ".join(f"{name}{r.dilations} dilation(s), {r.size_limit:g} mm³" for name, r in rules.items())
    sentences = [
        f"Convention: the BraTS {scorer.name} scorer's. HD95 is area-weighted, in mm. A region that is empty in both "
        f"masks scores 1 and 0 mm; empty in one, 0 and {penalty}. Lesion-wise scores group reference lesions by "
        f"dilation and ignore small ones ({constants})."
    ]
    if scorer.deletes_in:
        sentences.append(
            "They also group predicted lesions, and delete small ones. Dice and HD95 are of the whole masks, unlike "
            'the organisers\' unranked "legacy" columns, which follow that deletion.'
        )
    if not scorer.counts_false_positives:
        sentences.append("False lesions do not lower the lesion-wise scores.")
    if not edition.official_scores:
        sentences.append(
            f"{edition.title} used another scorer: its official HD95 and lesion-wise scores are not these."
        )
    return " ".join(sentences)


def _is_borrowed(metric: str, edition: Edition) -> bool:
    return not edition.official_scores and metric not in _SAME_EVERYWHERE
