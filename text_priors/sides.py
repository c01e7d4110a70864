"""Left and right."""

import re

SIDES = (None, "left", "right", "both")


def side_of(text: str) -> str | None:
    found = set(re.findall(r"\b(left|right)\b", text.lower()))
    return "both" if len(found) == 2 else next(iter(found), None)


def swap_sides(report: str) -> str:
    return re.sub(r"\b(left|right)\b", lambda m: "left" if m[0].lower() == "right" else "right", report, flags=re.I)
