"""What the way of predicting, a missing sequence or a wrong report costs, on real cases that a model has not seen.

    python -m benchmarks.held_out {schemes,reports,sequences} MODEL [MODEL ...] --data DATA --out DIR

The models are seeds of one training, of the fold `all`. DATA is the folder of real cases that docs/architecture.md
describes. Each finished row is kept in DIR.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.review import GROUPS
from nnunetv2_umcf.evaluation.intervals import paired_interval
from nnunetv2_umcf.evaluation.overlap import region_dice
from nnunetv2_umcf.evaluation.tables import markdown_table
from nnunetv2_umcf.files.cases import find_cases
from nnunetv2_umcf.files.datasets import read_json, write_json
from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.images import read_headers
from nnunetv2_umcf.inference.engine import Scheme
from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.inspection.explain import explain
from nnunetv2_umcf.inspection.references import References, ReferenceSource
from nnunetv2_umcf.inspection.regions import Labels
from nnunetv2_umcf.inspection.text_effect import swap_reports
from nnunetv2_umcf.model.device import keep_freed_memory
from text_priors import Prior

Scores = dict[str, float]  # by case


@dataclass(frozen=True)
class Case:
    files: list[Path]
    references: ReferenceSource
    prior: Prior | None


class Model:
    def __init__(self, folder: Path, data: Path) -> None:
        self.predictor = load_predictor(folder, ["all"], reports=data / "textbrats_reports.csv")
        self.engine, self.cases = self.predictor.engine, {}
        self.engine.window = replace(self.engine.window, progress=False)
        for group, edition in GROUPS.items():
            files = find_cases(data / group, self.engine.channel_names)
            priors = self.predictor.find_priors(data / group, files) if edition == "2020" else {}
            references = ReferenceSource(data / group, edition)
            self.cases |= {key: Case(files[key], references, priors.get(key)) for key in files}
        self.reports = {key: case.prior for key, case in self.cases.items() if case.prior}

    def dice(self, key: str, scheme: Scheme, prior: Prior | None, absent: tuple[int, ...] = ()) -> float:
        engine, case, dataset_json = self.engine, self.cases[key], self.engine.plan.dataset_json
        engine.scheme = scheme
        image, properties = engine.read(key, case.files)
        header = read_headers(case.files)[0]
        reference = References(case.references, Labels.of_dataset(dataset_json)).read(key, header)
        reference = reorient(reference, header.grid.orientation, Grid.of(image, properties).orientation)
        image[list(absent)] = 0
        prepared = engine.prepare(image, properties)
        mask = engine.plan.restore(engine.predict_case(prepared, prior).logits, prepared.properties)[0]
        return fmean(region_dice(mask, reference, dataset_json).values())

    def without_reports(self, scheme: Scheme, absent: tuple[int, ...] = ()) -> Scores:
        return {key: self.dice(key, scheme, None, absent) for key in self.cases}

    def with_reports(self, scheme: Scheme, absent: tuple[int, ...] = (), *, swapped: bool = False) -> Scores:
        priors = swap_reports(self.reports, self.engine.encoder) if swapped else self.reports
        return {key: self.dice(key, scheme, prior, absent) for key, prior in priors.items()}

    def field_auc(self) -> Scores:
        """The chance that a voxel of the tumour has a higher semantic field than one of the rest of the brain."""
        self.engine.scheme, areas = "adaptive", {}
        for key in self.reports:
            source = self.cases[key].references
            seen = explain(self.predictor, source.folder, key, source)
            brain = np.any(list(seen.scan.channels.values()), axis=0)
            inside, outside = (seen.semantic_field[brain & part] for part in (seen.reference > 0, seen.reference == 0))
            areas[key] = float(mannwhitneyu(inside, outside).statistic) / (inside.size * outside.size)
        return areas


Rows = Iterator[tuple[str, str | None, Callable[[Model], Scores]]]  # a name, the row to compare with, and the work


def schemes() -> Rows:
    yield "exact", None, partial(Model.without_reports, scheme="exact")
    yield "default", "exact", partial(Model.without_reports, scheme="adaptive")
    yield "fast", "exact", partial(Model.without_reports, scheme="fast")


def reports() -> Rows:
    yield "true reports", None, partial(Model.with_reports, scheme="adaptive")
    yield "the other side named", "true reports", partial(Model.with_reports, scheme="adaptive", swapped=True)
    yield "AUC of the semantic field", None, Model.field_auc


def sequences() -> Rows:
    names = ("T1", "T1ce", "T2", "FLAIR")
    for absent in (subset for count in range(4) for subset in itertools.combinations(range(4), count)):
        name = " ".join(name for channel, name in enumerate(names) if channel not in absent)
        yield name, " ".join(names) if absent else None, partial(Model.without_reports, scheme="fast", absent=absent)
        yield f"{name}, with reports", name, partial(Model.with_reports, scheme="fast", absent=absent)


def main() -> None:
    trials = {trial.__name__: trial for trial in (schemes, reports, sequences)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    keep_freed_memory()
    load, means, table = cache(Model), {}, []
    for name, base, work in trials[args.trial]():
        paths = {model: args.out / model.name / f"{name}.json" for model in args.models}
        for model, path in paths.items():
            if not path.exists():
                print(f"{model.name}: {name}", flush=True)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_json(work(load(model, args.data)), path)
        seeds = [read_json(path) for path in paths.values()]
        own = means[name] = {key: fmean(seed[key] for seed in seeds) for key in seeds[0]}
        change = paired_interval(list(own.values()), [means[base][key] for key in own]) if base else None
        against = f"{change.mean:+.4f} [{change.low:+.4f}, {change.high:+.4f}]" if change else ""
        table.append([name, str(len(own)), f"{fmean(own.values()):.4f}", base or "", against])
    print(markdown_table(["Row", "Cases", "Mean", "Against", "Paired difference"], table))


if __name__ == "__main__":
    main()
