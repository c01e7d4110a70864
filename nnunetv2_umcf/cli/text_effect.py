"""`umcf text-effect`."""

import argparse
from pathlib import Path
from statistics import fmean

from nnunetv2_umcf.cli.model_options import add_model_options, load_model
from nnunetv2_umcf.cli.reference_options import add_reference_options, reference_source
from text_priors.errors import name_some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("-i", "--images", type=Path, metavar="IN", help="default: each fold's validation cases")
    add_reference_options(parser, "the masks of IN (default: labelsTs for imagesTs, or else those in IN)")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the Dice of every case")


def run(args: argparse.Namespace) -> None:
    from nnunetv2_umcf.evaluation.tables import markdown_table, write_csv
    from nnunetv2_umcf.inspection.text_effect import CONDITIONS, effect_on_images, effect_out_of_fold

    if args.images:
        effect = effect_on_images(load_model(args), args.images, reference_source(args, beside=args.images))
    else:
        effect = effect_out_of_fold(
            args.model, args.folds, lambda fold: load_model(args, [fold]), reference_source(args)
        )

    rows = []
    for condition in CONDITIONS:
        means, change = effect.region_means(condition), effect.change_from_true(condition)
        interval = "" if condition == "true" else f"{change.mean:+.4f} [{change.low:+.4f}, {change.high:+.4f}]"
        rows.append([condition, *(f"{mean:.4f}" for mean in (*means, fmean(means))), interval])
    print(f"Dice over {len(effect.dice)} cases, with paired 95% bootstrap intervals:\n")
    print(markdown_table(["Reports", *effect.regions, "Mean", "Against true"], rows))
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
