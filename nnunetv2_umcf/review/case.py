"""One case of a review."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from nnunetv2_umcf.inspection.scan import side_of_share
from nnunetv2_umcf.review.measures import Measures
from nnunetv2_umcf.review.pictures import Pictures
from text_priors import Phrase


@dataclass
class Case:
    """What is not known stays empty."""

    case_id: str
    has_mask: bool
    phrases: Sequence[Phrase] = ()
    doubts: Sequence[str] = ()  # about the scans
    agreement: dict[str, float] = field(default_factory=dict)  # by region, between folds and flips
    missing: Sequence[str] = ()  # sequences
    faults: list[str] = field(default_factory=list)  # files that could not be read
    measures: Measures | None = None
    share_on_right: float | None = None
    dice: dict[str, float] = field(default_factory=dict)
    pictures: Pictures | None = None

    @property
    def side(self) -> str | None:
        return side_of_share(self.share_on_right)

    @property
    def mean_agreement(self) -> float | None:
        return fmean(self.agreement.values()) if self.agreement else None

    @property
    def mean_dice(self) -> float | None:
        return fmean(self.dice.values()) if self.dice else None
