"""The walk-through's commands and the manual's Python snippets, run as they are written.

Three things stand in for what a test cannot have: phantoms for BraTS, a tiny BERT under each hub model's name, and a
small CPU machine's share of the work: narrow networks, two steps for each training, one worker, no flips. The shell
expands and records each command, and tests/replay.py runs it.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch

from nnunetv2_umcf.demo.phantoms import write_phantoms
from nnunetv2_umcf.demo.run import ENCODER
from tests.tiny_encoder import write_tiny_encoder
from text_priors.encoders import BIOMEDCLIP, CLINICALBERT, PINNED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT_AND_ON_THE_CPU = r"""
record() { { env -0; printf '%s\0' "" "$@"; } > records/$((1000 + $(ls records | wc -l))); }
umcf() { record umcf "$@"; }
nnUNetv2_plan_and_preprocess() { record nnUNetv2_plan_and_preprocess "$@" -np 1 -npfp 1; }
nnUNetv2_train() {
    umcf configure "$1" "$2" --set epochs=1 iterations_per_epoch=2 validation_iterations=1 mirror=false
    record nnUNetv2_train "$@" -device cpu
}
nnUNetv2_predict() { record nnUNetv2_predict "$@" -device cpu --disable_tta; }
"""
WHAT_THE_OTHER_BLOCKS_NAME = """
DATASET=$nnUNet_raw/Dataset500_BraTS2020
ln -s $DATASET/imagesTs $DATASET/labelsTs .
ln -s MICCAI_BraTS2020_ValidationData cases
mkdir new_cases && cp imagesTs/*007* new_cases
umcf configure 500 3d_fullres --set encoder=biomedclip
mkdir $nnUNet_raw/Dataset600_Glioma
cp -r $DATASET/{imagesTr,labelsTr,dataset.json} $nnUNet_raw/Dataset600_Glioma
"""
WHAT_THE_SNIPPETS_NAME = """
from pathlib import Path
dataset = Path("nnUNet_raw/Dataset500_BraTS2020")
model_folder = "nnUNet_results/Dataset500_BraTS2020/nnUNetTrainerUMCF__nnUNetPlans__3d_fullres"
files = sorted(map(str, dataset.glob("imagesTs/*007_*.nii.gz")))
for name, target in {"pred_new": "pred", "pred_old": "pred_clean"}.items():
    Path(name).symlink_to(target)
Path("new_images").mkdir()
Path("new_images/case_001.txt").write_text("Left frontal mass.")
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    return [" ".join(line.split()) for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]


def run(folder, *command):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = {**os.environ, "PATH": path, "HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
    environment |= {"OMP_NUM_THREADS": "1", "SLURM_CPUS_PER_TASK": "1"}  # OpenMP's threads do not survive a fork
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    """The folder in which the walk-through was run."""
    folder = tmp_path_factory.mktemp("walk")
    write_phantoms(folder / "MICCAI_BraTS2020_TrainingData", folder / "TextBraTSData", range(1, 7))
    write_phantoms(folder / "MICCAI_BraTS2020_ValidationData", folder / "TextBraTSData", [7, 12])
    for seed, name in enumerate([BIOMEDCLIP, ENCODER, CLINICALBERT]):
        model, commit = folder / "hub" / f"models--{name.replace('/', '--')}", PINNED.get(name, "ab" * 20)
        write_tiny_encoder(model / "snapshots" / commit, seed)
        (model / "refs").mkdir()
        (model / "refs" / "main").write_text(commit)
    run_blocks(folder, *blocks(ROOT / "docs/brats.md", "sh"))
    reports = {path.stem: path.read_text() for path in folder.glob("TextBraTSData/*")}
    pd.DataFrame(reports.items(), columns=["case_id", "report"]).to_excel(folder / "reports.xlsx", index=False)
    (folder / "export.csv").write_text("MRN,Report Text,Study Date\n41,Left frontal mass.,2021-03-04\n")
    (folder / "my_trainers").mkdir()
    (folder / "my_trainers" / "sgd.py").write_text(blocks(ROOT / "docs/variants.md", "python")[0])
    return folder


def run_blocks(folder, *scripts):
    (folder / "records").mkdir()
    done = run(folder, "bash", "-euc", "\n".join([SHORT_AND_ON_THE_CPU, *scripts]))
    assert done.returncode == 0, done.stderr[-3000:]
    done = run(folder, sys.executable, "-P", ROOT / "tests/replay.py", *sorted(folder.glob("records/*")))
    assert done.returncode == 0, done.stderr[-3000:]
    shutil.rmtree(folder / "records")


def unmarked_blocks(page):
    return [block for block in blocks(page, "sh") if not re.search(r"^# Needs a (GPU|cluster|download)", block, re.M)]


# The trainers' page comes first, since others use its models.
OTHER_PAGES = [page for page in PAGES if page.name not in ("README.md", "brats.md") and unmarked_blocks(page)]
OTHER_PAGES.sort(key=lambda page: page.name != "trainers.md")


def test_every_other_shell_block_runs(walked):
    variables = [line for line in commands(ROOT / "docs/brats.md") if line.startswith(("export ", "MODEL="))]
    others = [block for page in OTHER_PAGES for block in unmarked_blocks(page)]
    run_blocks(walked, *variables, WHAT_THE_OTHER_BLOCKS_NAME, *others)
    (plans,) = walked.glob("nnUNet_results/*/nnUNetTrainerUMCF_SGD__*/plans.json")
    assert "SGD, PolyLRScheduler" in plans.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_says_what_it_is(page):
    """So that no command escapes the tests."""
    openings = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), re.M)[::2]
    assert set(openings) <= {"sh", "python", "text", "mermaid"}


def test_the_walk_through_ends_in_submissions(walked):
    cases = ["BraTS20_Training_007.nii.gz", "BraTS20_Training_012.nii.gz"]
    for name in ("submission.zip", "submission_clean.zip"):
        with zipfile.ZipFile(walked / name) as archive:
            assert archive.namelist() == cases
    assert sorted(path.name for path in walked.glob("pred_small/*.nii.gz")) == cases


def test_the_readmes_commands_are_the_walk_throughs():
    """All but the two that install: .ci/run does as they do."""
    own = [line for line in commands(ROOT / "README.md") if line not in ["", *commands(ROOT / "docs/brats.md")]]
    assert [line.split(" && ")[0] for line in own] == ["python3 -m venv .venv"] * 2


def test_every_python_snippet_runs(walked):
    pages = {page.name: "\n".join(blocks(page, "python")) for page in PAGES}
    lines = [f"exec(compile({code!r}, {name!r}, 'exec'), given.copy())" for name, code in pages.items() if code]
    assert len(lines) >= 5
    script = [WHAT_THE_SNIPPETS_NAME, "given = {'model_folder': model_folder, 'files': files}", *lines]
    done = run(walked, sys.executable, "-c", "\n".join(script))
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    "line", [line for line in commands(ROOT / "README.md") if " -tr " in line], ids=["train", "predict"]
)
def test_without_a_gpu_the_gpu_commands_say_what_to_do(walked, line):
    variables = [line for line in commands(ROOT / "docs/brats.md") if line.startswith(("export ", "IMAGES="))]
    done = run(walked, "bash", "-c", "\n".join([*variables, line]))
    assert done.returncode == 1
    assert done.stderr.endswith("pass -device cpu.\n")
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
