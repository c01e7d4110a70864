"""index.html: one page without scripts, which loads nothing but its own pictures."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from nnunetv2_umcf.inspection.planes import PLANES, REFERENCE_COLOUR, label_colour
from nnunetv2_umcf.inspection.wording import tags_of
from nnunetv2_umcf.review.case import Case
from nnunetv2_umcf.review.cohort import Cohort
from nnunetv2_umcf.review.flags import flags_of
from nnunetv2_umcf.review.pictures import COLUMNS

PICTURES = "pictures"


def render_page(cohort: Cohort, cases: Sequence[Case]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, tags=tags_of)
    flagged = [(case, flags_of(case)) for case in cases]
    return environment.get_template("page.html").render(
        cases=flagged,
        needing_a_look=sum(bool(flags) for _, flags in flagged),
        regions=[(region, label_colour(number)) for number, region in enumerate(cohort.labels.regions, 1)],
        scored=cohort.references is not None,
        remarks=cohort.remarks(),
        reference_colour=REFERENCE_COLOUR,
        planes=PLANES,
        columns=COLUMNS,
        folder=PICTURES,
    )


def _number(value: float | None, decimals: int = 2) -> str:
    """What is there is never shown as 0."""
    if value is None:
        return "–"
    return f"<{10**-decimals:g}" if value and not round(value, decimals) else f"{value:.{decimals}f}"
