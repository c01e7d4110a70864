"""Imports run one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each part may import only those before it.
ORDER = """
text_priors errors ranks discovery frame fusion networks files scans model configure priors brats inference evaluation
inspection review study adapter training rehearsal doctor demo cli trainers
""".split()  # noqa: SIM905
NEVER = {
    "torch": "errors ranks discovery frame files scans configure priors brats evaluation review",
    "nnunetv2": "text_priors errors frame fusion networks files scans priors brats evaluation inference inspection",
    "SimpleITK": "text_priors frame fusion networks",
    "evaluation": "training",
    "inference": "evaluation",
}


def part_of(module):
    return module.removeprefix("nnunetv2_umcf.").partition(".")[0]


def imports_of(part):
    """Those inside functions too."""
    places = [ROOT / part, ROOT / "nnunetv2_umcf" / part]
    files = [file for place in places for file in (*place.rglob("*.py"), *place.parent.glob(f"{part}.py"))]
    assert files
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            yield from (part_of(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (part_of(f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("part", ORDER)
def test_imports_run_one_way(part):
    barred = {*ORDER[ORDER.index(part) + 1 :], *(name for name, parts in NEVER.items() if part in parts.split())}
    assert not barred.intersection(imports_of(part))


def test_every_part_has_its_place():
    parts = {path.stem for path in (ROOT / "nnunetv2_umcf").iterdir() if not path.name.startswith(("_", "."))}
    assert parts <= set(ORDER)
