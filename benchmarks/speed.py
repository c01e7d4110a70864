"""Times every feature beside its peer, on a small and a large input, and prints one table of ratios.

    python -m benchmarks.speed DATA --out DIR [--device cuda] [--only PATTERN ...] [--again]

DATA is the folder that the tests take as --real-data. Finished rows are kept in DIR, so a run can be continued.
"""

import argparse
import shutil
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from benchmarks import arithmetic, priors, scoring, trainers
from benchmarks.workspace import STOCK, Cost, Workspace
from nnunetv2_umcf.configure import small_unet
from nnunetv2_umcf.demo.run import ENCODER
from nnunetv2_umcf.evaluation.tables import markdown_table
from nnunetv2_umcf.files.cases import find_masks
from nnunetv2_umcf.files.datasets import find_dataset, read_json, write_json
from nnunetv2_umcf.files.images import read_mask

UMCF, MODAUNETR, CLASSIC = "nnUNetTrainerUMCF", "nnUNetTrainerModaUNETRE", "nnUNetTrainerUMCF_3DUNet"
OPENVINO = "--openvino"
DATASETS = {"small": 1, "large": 2}
PLANS = {"small": (48, [16, 32, 64, 128]), "large": (128, [32, 64, 128, 256, 320, 320])}
Row = list[Any]  # what was timed, the peer, its seconds, ours, and a note


class Bench:
    def __init__(self, data: Path, out: Path, device: str) -> None:
        self.data, self.space, self.device = data.resolve(), Workspace(out), device

    @cache  # noqa: B019 (there is one bench)
    def dataset(self, size: str) -> int:
        """With the configurations "plan", "rough" (the same network on small patches) and "warm" (its weights)."""
        number, (patch, features) = DATASETS[size], PLANS[size]
        two_mm, one_mm = self.data / "brats2020_2mm", self.data / "brats2020_1mm"
        train, test = (two_mm / "train", two_mm / "test") if size == "small" else (one_mm, None)
        self.space.prepare(number, train, "2020", ENCODER, reports=self.data / "textbrats_reports.csv", test=test)
        path = find_dataset(number).preprocessed / "nnUNetPlans.json"
        plans = read_json(path)
        network = small_unet(plans["configurations"]["3d_fullres"], features)
        rough = {"umcf_epochs": 1, "umcf_iterations_per_epoch": 60, "umcf_validation_iterations": 1}
        plans["configurations"] |= {
            "plan": {
                "inherits_from": "3d_fullres",
                "patch_size": [patch] * 3,
                "batch_size": 2,
                "architecture": network,
            },
            "rough": {"inherits_from": "plan", "patch_size": [min(patch, 64)] * 3, "batch_size": 2, **rough},
            "warm": {"inherits_from": "plan", "umcf_warm_start": str(self.rough_weights(number))},
        }
        write_json(plans, path)
        return number

    def rough_weights(self, number: int) -> Path:
        return self.space.model(number, "rough", f"{UMCF}_baseline") / "fold_0" / "checkpoint_final.pth"

    def model(self, size: str, trainer: str) -> tuple[str, Path]:
        """Five equal folds. Stock and UMCF share briefly trained weights, so that their masks can be compared."""
        number, shared = self.dataset(size), trainer in (STOCK, UMCF)
        configuration = "warm" if shared else "plan"
        folder = self.space.model(number, configuration, trainer)
        if not (folder / "fold_4").exists():
            if shared:
                self.space.apart(trainers.train, number, "rough", f"{UMCF}_baseline", self.device, 0)
            self.space.apart(trainers.save_untrained, number, configuration, trainer, self.rough_weights(number))
            for fold in range(1, 5):
                (folder / f"fold_{fold}").symlink_to("fold_0")
        return configuration, folder

    @cache  # noqa: B019
    def images(self, size: str, which: str) -> Path:
        """`which` is a case's number, "reshaped" (a case on a grid that was not tuned on), or "all" (20 cases)."""
        folder = self.space.root / "images" / f"{size}-{which}"
        source = find_dataset(self.dataset(size)).raw / ("imagesTs" if size == "small" else "imagesTr")
        folder.mkdir(parents=True, exist_ok=True)
        for copy in range(10 if which == "all" else 1):
            for path in source.glob("*_???[._]*" if which == "all" else f"*_{which.replace('reshaped', '200')}[._]*"):
                target = Path(shutil.copy(path, folder / f"{copy}{path.name}"))
                if which == "reshaped" and path.name.endswith(".nii.gz"):
                    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(path)[60:171, 41:190, 25:148], "LAS"), target)
        self.space.run("umcf priors {} --encoder {}", folder, ENCODER)
        return folder

    def predict(self, size: str, which: str, trainer: str, flags: str) -> tuple[Cost, Path]:
        (configuration, model), images = self.model(size, trainer), self.images(size, which)
        output = self.space.root / "predictions" / f"{size}-{which}-{trainer}{flags.replace(' ', '')}"
        if trainer == STOCK and OPENVINO in flags:
            options = f"-d {DATASETS[size]} -c {configuration} -tr {trainer} -device cpu -f 0"
            command = f"python -m benchmarks.openvino_predict -i {{}} -o {{}} {options}"
            self.space.run(f"{command} --continue_prediction -num_parts 2 -part_id 1", images, output)  # only converts
            return self.space.run(command, images, output), output
        if "--fast" in flags or "--exact" in flags:
            command = f"umcf predict -i {{}} -o {{}} -m {{}} {flags} --device {self.device}"
            return self.space.run(command, images, output, model), output
        model_flags = f"-d {DATASETS[size]} -c {configuration} -tr {trainer} -device {self.device}"
        return self.space.run(f"nnUNetv2_predict -i {{}} -o {{}} {model_flags} {flags}", images, output), output

    def prediction(self, size: str, which: str, trainer: str, flags: str) -> list[Row]:
        def time_stock(options: str) -> list[Any]:
            cost, output = self.predict(size, which, STOCK, options)
            return [*cost, str(output)]

        def stock(options: str) -> list[Any]:
            return self.space.remembered(f"stock {size} {which} {options}", partial(time_stock, options))

        seconds, gigabytes, stock_masks = stock(flags.replace(" --fast", "").replace(" --exact", ""))
        ours, masks = self.predict(size, which, trainer, flags)
        note = f"{gigabytes:.1f} GB against {ours.gigabytes:.1f}"
        if trainer == UMCF:
            pairs = [(read_mask(p)[0], read_mask(Path(stock_masks, p.name))[0]) for p in find_masks(masks).values()]
            differing, tumour = (
                sum(map(np.count_nonzero, side)) for side in ([a != b for a, b in pairs], [b for _, b in pairs])
            )
            note += f"; {differing} of {sum(a.size for a, _ in pairs)} voxels differ ({tumour} are tumour)"
        if trainer == UMCF and "--exact" not in flags:
            case = self.model(size, UMCF)[1], self.images(size, which), self.device
            theirs, own = self.space.apart(arithmetic.multiply_adds, *case, "--fast" in flags, "tta" not in flags)
            note += f"; {theirs / 1e12:.3g} against {own / 1e12:.3g} T multiply-adds a fold"
        rows = [["", "nnU-Net", seconds, ours.seconds, note]]
        if flags == "-f 0" and self.device == "cpu" and find_spec("openvino"):
            seconds, gigabytes, _ = stock(f"-f 0 {OPENVINO}")
            rows.append(["", "nnU-Net on OpenVINO", seconds, ours.seconds, f"{gigabytes:.1f} GB"])
        return rows

    def training(self, size: str, trainer: str) -> list[Row]:
        number = self.dataset(size)
        steps = (10, 250) if self.device == "cuda" else (1, 2) if size == "large" else (3, 12)

        def seconds(name: str) -> float:
            return self.space.apart(trainers.step_seconds, number, "plan", name, self.device, *steps)

        stock, ours, note = self.space.remembered(f"stock {size} step", partial(seconds, STOCK)), seconds(trainer), ""
        if trainer == UMCF:
            note = (
                f"the fusion takes {self.space.apart(trainers.fusion_seconds, number, 'plan', self.device) / ours:.1%}"
            )
        return [["", "nnU-Net", stock, ours, note]]

    def loading(self, size: str) -> list[Row]:
        count = 50 if size == "large" else 300
        seconds = [
            self.space.apart(trainers.loading_seconds, self.dataset(size), "plan", n, count) for n in (STOCK, UMCF)
        ]
        return [["", "nnU-Net", *seconds, f"CPU-seconds, mean of {count} batches"]]

    def start_up(self) -> list[Row]:
        best = [min(self.space.run(line).seconds for _ in range(3)) for line in ("nnUNetv2_train -h", "umcf --help")]
        return [["", "nnUNetv2_train -h", *best, ""]]

    def explain(self, size: str) -> list[Row]:
        model, images = self.model(size, UMCF)[1], self.images(size, "007")
        command = f"umcf explain 0BraTS20_Training_007 -i {{}} -m {{}} -o {{}} -f 0 --fast --device {self.device}"
        return [["", "", None, self.space.run(command, images, model, self.space.root / f"{size}.png").seconds, ""]]

    def files(self) -> list[Row]:
        return [
            [task, peer, seconds, times["umcf"], "CPU-seconds a case"]
            for task, times in self.space.apart(scoring.measure, self.data).items()
            for peer, seconds in times.items()
            if peer != "umcf"
        ]

    def priors(self) -> list[Row]:
        times = priors.measure(self.data / "textbrats_reports.csv")
        return [["", "a loop over phrases", times["loop_s"], times["build_s"], "CPU-seconds, 300 reports"]]

    def rows(self) -> Iterator[tuple[str, Callable[[], list[Row]]]]:
        yield "start-up", self.start_up
        yield "files", self.files
        yield "priors", self.priors
        for size in DATASETS:
            yield f"{size}: load a batch", partial(self.loading, size)
            # The classic U-Net does not fit into a CPU machine's memory at 128³.
            for trainer in (UMCF, MODAUNETR, CLASSIC)[: 3 if size == "small" or self.device == "cuda" else 2]:
                family = trainer.removeprefix("nnUNetTrainer")
                yield f"{size}: train step, {family}", partial(self.training, size, trainer)
                if trainer != UMCF:
                    options = "-f 0 --disable_tta"
                    yield (
                        f"{size}: predict 007, {family}, {options}",
                        partial(self.prediction, size, "007", trainer, options),
                    )
            cases = ["007"] if size == "small" else ["007", "200", "reshaped", *["all"] * (self.device == "cuda")]
            runs = [
                (case, flags)
                for case in cases
                for flags in ("-f 0", "-f 0 --disable_tta", "-f 0 --fast", "-f 0 --exact")
            ]
            for case, flags in [*runs, ("007" if size == "small" else "reshaped", "-f 0 1 2 3 4 --disable_tta")]:
                yield f"{size}: predict {case}, UMCF, {flags}", partial(self.prediction, size, case, UMCF, flags)
            yield f"{size}: explain", partial(self.explain, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for the rows' names, such as 'small*'")
    parser.add_argument("--again", action="store_true", help="time our side of finished rows again")
    args = parser.parse_args()
    bench, table = Bench(args.data, args.out / args.device, args.device), []
    for name, measure in bench.rows():
        if any(fnmatch(name, pattern) for pattern in args.only):
            for part, peer, theirs, ours, note in bench.space.remembered(name, measure, again=args.again):
                against = (
                    [f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.1f}"] if theirs else ["", f"{ours:.3g}", ""]
                )
                table.append([part or name, peer, *against, note])
    print(markdown_table(["Work", "Peer", "Peer, s", "Ours, s", "Ratio", "Note"], table))


if __name__ == "__main__":
    main()
