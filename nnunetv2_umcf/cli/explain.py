"""`umcf explain`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.model_options import add_model_options, load_model
from nnunetv2_umcf.cli.reference_options import add_reference_options, reference_source
from nnunetv2_umcf.errors import UmcfError

FORMATS = (".png", ".pdf", ".svg", ".jpg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="a case in IN, such as BraTS20_Training_007")
    parser.add_argument("-i", "--images", required=True, type=Path, metavar="IN", help="nnU-Net or BraTS layout")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: CASE.png")
    add_model_options(parser)
    add_reference_options(parser, "draw the outline of the case's mask in this folder")


def run(args: argparse.Namespace) -> None:
    output = args.output or Path(f"{args.case}.png")
    if output.suffix.lower() not in FORMATS:
        raise UmcfError(f"{output} does not name a picture. End it in one of {', '.join(FORMATS)}.")

    from nnunetv2_umcf.inspection.explain import explain
    from nnunetv2_umcf.inspection.explain_picture import draw_explanation
    from nnunetv2_umcf.inspection.planes import save_figure

    explanation = explain(load_model(args), args.images, args.case, reference_source(args))
    save_figure(draw_explanation(explanation), output)
    for region, volume in explanation.volumes_ml.items():
        print(f"{region}: {volume:.1f} ml")
    print(f"Wrote {output}")
