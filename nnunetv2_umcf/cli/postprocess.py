"""`umcf postprocess fit`, `attach` and `apply`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.postprocess import RULES_FILE, attach_rules, load_rules, postprocess_folder, save_rules
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.cli.brats_options import add_labels, add_out_of_fold
from nnunetv2_umcf.evaluation.conventions import convention, title
from nnunetv2_umcf.evaluation.fit_rules import FIT_METRICS, fit_rules
from nnunetv2_umcf.evaluation.tables import summary_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", required=True)
    fit = steps.add_parser("fit", help="choose rules on a model's out-of-fold predictions")
    fit.add_argument("model", type=Path, metavar="MODEL_DIR", help="holds fold_0, fold_1, ..., or an ensemble's masks")
    fit.add_argument("-o", "--output", type=Path, metavar="FILE", help=f"default: MODEL_DIR/{RULES_FILE}")
    fit.add_argument("--metric", choices=FIT_METRICS, help="what to improve (default: what the edition ranks by)")
    add_out_of_fold(fit)
    attach = steps.add_parser("attach", help="store edited or other rules in a model, so that an export has them")
    attach.add_argument("model", type=Path, metavar="MODEL_DIR", help="the folder that holds fold_0, fold_1, ...")
    attach.add_argument("--rules", type=Path, metavar="PATH", help=f"default: MODEL_DIR/{RULES_FILE}")
    apply = steps.add_parser("apply", help="write a folder of predictions again, with the rules applied")
    apply.add_argument("predictions", type=Path, metavar="PRED", help="a folder of masks; it is only read")
    apply.add_argument("--rules", required=True, type=Path, metavar="PATH", help="a fitted MODEL_DIR, or a rules file")
    apply.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="a new or empty folder")
    add_labels(apply)


def run(args: argparse.Namespace) -> None:
    {"fit": _fit, "attach": _attach, "apply": _apply}[args.step](args)


def _fit(args: argparse.Namespace) -> None:
    fit = fit_rules(
        args.model,
        edition=args.edition,
        metric=args.metric,
        folds=args.folds,
        references=args.references,
        labels=args.labels,
        reference_labels=args.reference_labels,
    )
    edition, output = fit.predictions.edition, args.output or args.model / RULES_FILE
    if fit.folds and not args.output:
        attach_rules(fit.rules, edition, args.model)
    else:
        save_rules(fit.rules, edition, output)
    folds = f" (fold {', '.join(map(str, fit.folds))})" if fit.folds else ""
    print(f"Fitted on {len(fit.before.cases)} cases in {fit.predictions.folder}{folds}")
    print(f"Rules: {fit.rules.summary()}")
    print(f"\n{summary_table({'before': fit.before, 'after': fit.after})}\n")
    verdict = "so no rule is kept" if fit.rules == Rules() else "which is the gain to expect on new cases"
    goal = f"mean {title(fit.metric, edition)} over {', '.join(edition.region_values)}"
    print(f"On held-out patients, fitting changes {goal} by {fit.held_out_gain:+.4f}, {verdict}.")
    print(convention(edition))
    print(f"Wrote {output}")


def _attach(args: argparse.Namespace) -> None:
    rules, edition = load_rules(args.rules or args.model)
    attach_rules(rules, edition, args.model)
    print(f"Rules of {args.model}, and of its exports from now on: {rules.summary()}")


def _apply(args: argparse.Namespace) -> None:
    rules, edition = load_rules(args.rules)
    changes = postprocess_folder(args.predictions, rules, edition, args.output, args.labels)
    print(f"Rules: {rules.summary()}")
    changed = sum(voxels > 0 for voxels in changes.values())
    print(f"Wrote {args.output}: {len(changes)} masks, {changed} of them changed ({sum(changes.values())} voxels)")
