"""`umcf text-effect`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.model_options import add_model_options, load_model
from nnunetv2_umcf.errors import UmcfError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("-i", "--images", type=Path, metavar="IN", help="default: each fold's validation cases")
    parser.add_argument("--references", type=Path, metavar="REF", help="the masks of IN (default: those in IN)")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the Dice of every case")


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from nnunetv2_umcf.evaluation.folds import VALIDATION, finished_folds, validated_cases
    from nnunetv2_umcf.evaluation.tables import markdown_table, write_csv
    from nnunetv2_umcf.evaluation.text_effect import CONDITIONS, TextEffect, measure_text_effect
    from nnunetv2_umcf.files.batch import name_some
    from nnunetv2_umcf.files.datasets import Dataset

    effect = TextEffect()
    if args.images:
        labels = args.images.with_name(args.images.name.replace("images", "labels"))  # imagesTs: labelsTs
        references = args.references or (labels if labels.is_dir() else args.images)
        measure_text_effect(effect, load_model(args), args.images, references)
    else:
        for fold in args.folds or map(str, finished_folds(args.model, VALIDATION)):
            held_out = validated_cases(args.model / f"fold_{fold}" / VALIDATION) if fold != "all" else None
            if held_out is None:
                raise UmcfError(f"Fold {fold} has no finished validation on unseen cases. Name test cases with -i.")
            predictor = load_model(args, [fold])
            raw = Dataset(predictor.plans_manager.dataset_name).raw
            measure_text_effect(effect, predictor, raw / "imagesTr", args.references or raw / "labelsTr", held_out)
    if not effect.dice:
        raise UmcfError("None of the validation cases has a report. Name other cases with -i.")

    regions, rows = list(next(iter(effect.dice.values()))["true"]), []
    for condition in CONDITIONS:
        means = [np.mean([case[condition][region] for case in effect.dice.values()]) for region in regions]
        change = effect.change_from_true(condition)
        interval = "" if condition == "true" else f"{change.mean:+.4f} [{change.low:+.4f}, {change.high:+.4f}]"
        rows.append([condition, *(f"{mean:.4f}" for mean in (*means, np.mean(means))), interval])
    print(f"Dice over {len(effect.dice)} cases, with paired 95% bootstrap intervals:\n")
    print(markdown_table(["Reports", *regions, "Mean", "Against true"], rows))
    if effect.without_report:
        print(f"\nLeft out, for want of a report: {name_some(effect.without_report)}")
    for case_id, side in effect.wrong_side.items():
        print(f"{case_id}: the report says {side}, but the reference mask lies on the other side.")
    if args.csv:
        scores = (
            [case_id, condition, region, dice]
            for case_id, case in effect.dice.items()
            for condition in CONDITIONS
            for region, dice in case[condition].items()
        )
        write_csv(["case_id", "reports", "region", "dice"], scores, args.csv)
        print(f"Wrote {args.csv}")
