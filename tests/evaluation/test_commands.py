import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from nnunetv2_umcf.brats.postprocess import load_rules
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.cli.main import main
from tests.files.samples import (
    LAS,
    LAYOUTS,
    NNUNET_SCRIPT_JSON,
    UMCF_JSON,
    load,
    save,
    save_as,
    tumour,
    write_download,
    write_masks,
)

CASES = [f"BraTS20_Training_{number:03d}" for number in range(1, 7)]


@pytest.fixture
def umcf(capsys):
    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return "".join(capsys.readouterr())

    return run


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def with_speck():
    mask = tumour()
    mask[20:, 24:, 18:] = 2
    return mask


@pytest.fixture
def write_model(tmp_path, monkeypatch):
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path))
    write_masks(tmp_path / "Dataset001_A/gt_segmentations", dict.fromkeys(CASES, tumour()))
    (tmp_path / "Dataset001_A/dataset.json").write_text(json.dumps(UMCF_JSON))

    def write(trainer, validations, folds=(0, 1), description=UMCF_JSON):
        model = tmp_path / f"{trainer}__nnUNetPlans__3d_fullres"
        for fold in folds:
            cases = CASES if fold == "all" else CASES[fold % 2 :: 2]
            for name, mask in validations.items():
                folder = write_masks(model / f"fold_{fold}" / name, dict.fromkeys(cases, mask))
                summary = {"metric_per_case": [{"prediction_file": f"/elsewhere/{case}.nii.gz"} for case in cases]}
                (folder / "summary.json").write_text(json.dumps(summary))
        (model / "dataset.json").write_text(json.dumps(description))
        (model / "plans.json").write_text(json.dumps({"dataset_name": "Dataset001_A"}))
        return model

    return write


@pytest.mark.parametrize("edition", LAYOUTS)
def test_a_converted_dataset_scores_perfectly_against_its_download(tmp_path, monkeypatch, umcf, edition):
    for variable in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    umcf("convert", source := write_download(tmp_path / "src", edition), "--edition", edition, "--dataset", 1)
    (labels,) = tmp_path.glob("nnUNet_raw/*/labelsTr")

    output = umcf("evaluate", labels, source, "--edition", edition, "--csv", tmp_path / "s.csv")

    table = rows(tmp_path / "s.csv")
    columns = "case_id,region,dice,iou,volume_similarity,hd95,lesion_dice,lesion_hd95,lesion_nsd_0.5,lesion_nsd_1.0"
    assert ",".join(table[0]) == columns
    assert {row["lesion_nsd_1.0"] for row in table} == {"1.000000" if "2024" in edition else ""}
    assert len(table) == (12 if "2024" in edition else 6)
    assert {(row["dice"], row["hd95"]) for row in table} == {("1.000000", "0.000000")}
    borrowed = edition in ("2020", "2021", "decathlon")
    assert ("used another scorer" in output) == ("Lesion Dice (2023 scorer)" in output) == borrowed


@pytest.mark.parametrize(("edition", "suffix"), [("goat", "2023"), ("2026-met", "2025_met"), ("2026-ped", "2024_ped")])
def test_a_column_that_is_not_the_official_score_says_whose_it_is(tmp_path, umcf, edition, suffix):
    masks = write_masks(tmp_path / "masks", {"a": tumour()})
    umcf("evaluate", masks, masks, "--edition", edition, "--csv", tmp_path / "s.csv")
    columns = list(rows(tmp_path / "s.csv")[0])
    assert columns[2] == "dice" and columns[6] == f"lesion_dice_brats{suffix}"


def test_label_scheme_and_orientation_do_not_change_scores(tmp_path, umcf):
    references = write_masks(tmp_path / "ref", {CASES[0]: tumour((2, 4, 1))})
    schemes = [((2, 4, 1), None), ((2, 3, 1), UMCF_JSON), ((1, 3, 2), NNUNET_SCRIPT_JSON)]
    for number, (labels, description) in enumerate(schemes):
        predictions = write_masks(tmp_path / str(number), {CASES[0]: tumour()}, description)
        save_as(tumour(labels, shift=1), predictions / f"{CASES[0]}.nii.gz", ["LPS", "RAS", "SLA"][number])
        umcf("evaluate", predictions, references, "--edition", 2020, "--csv", tmp_path / "s.csv")
        # Boxes 10 and 8 voxels long, moved by one.
        assert [float(row["dice"]) for row in rows(tmp_path / "s.csv")[:2]] == [9 / 10, 7 / 8]


def test_a_missing_prediction_is_never_dropped_unnoticed(tmp_path, umcf):
    references = write_masks(tmp_path / "ref", {"a": tumour(), "b": tumour()})
    command = [
        "evaluate",
        write_masks(tmp_path / "pred", {"a": tumour(), "c": tumour()}),
        references,
        "--edition",
        2023,
    ]

    assert "1 of 2 cases have no prediction" in umcf(*command, status=1)
    worst, skipped = umcf(*command, "--missing", "worst"), umcf(*command, "--missing", "skip")
    assert "given the worst scores: b" in worst and "| Mean   | 0.5000 |" in worst and "187.00" in worst
    assert "left out of the means: b" in skipped and "| Mean   | 1.0000 |" in skipped and "not scored: c" in skipped


def test_faulty_predictions_are_all_named(tmp_path, umcf):
    references = write_masks(tmp_path / "ref", dict.fromkeys("abc", tumour()))
    predictions = write_masks(tmp_path / "pred", {"a": tumour((2, 4, 1))})
    save(tumour(), predictions / "b.nii.gz", LAS)
    (predictions / "c.nii.gz").write_bytes((references / "c.nii.gz").read_bytes()[:-9])
    output = umcf("evaluate", predictions, references, "--edition", 2023, status=1)
    assert "holds label 4" in output and "not on the grid" in output and "cut short" in output


def test_case_names_guard_against_an_edition_that_would_misread_the_labels(tmp_path, umcf):
    masks = write_masks(tmp_path / "masks", {CASES[0]: tumour((2, 4, 1))})
    assert "Use --edition 2020" in umcf("evaluate", masks, masks, "--edition", "2024-gli", status=1)
    assert "holds label 4" in umcf("evaluate", masks, masks, "--edition", 2023, status=1)
    write_masks(masks, {CASES[0]: tumour((2, 3, 1))})
    assert "1.0000" in umcf("evaluate", masks, masks, "--edition", 2023)


def test_names_stay_text(tmp_path, umcf):
    masks = write_masks(tmp_path / "masks", {"=1+1|<b>": tumour()})
    assert r"=1+1\|\<b\>" in umcf("evaluate", masks, masks, "--edition", 2023, "--csv", tmp_path / "s.csv")
    assert rows(tmp_path / "s.csv")[0]["case_id"] == "'=1+1|<b>"


def test_a_fold_is_scored_on_its_own_cases(tmp_path, umcf, write_model):
    fold = write_model("A", {"validation": tumour()}) / "fold_0/validation"
    command = ["evaluate", fold, tmp_path / "Dataset001_A/gt_segmentations", "--edition", 2020]
    assert "Means over 3 cases" in umcf(*command)
    (fold / f"{CASES[0]}.nii.gz").unlink()
    assert "1 of 3 cases have no prediction" in umcf(*command, status=1)


def test_rules_are_fitted_without_reports_and_then_applied(tmp_path, umcf, write_model):
    model = write_model("Text", {"validation": tumour(), "validation_no_reports": with_speck()}, (0, 1, "all"))

    output = umcf("postprocess", "fit", model, "--metric", "lesion_dice")

    assert load_rules(model)[0] == Rules(wt_component_mm3=10)
    assert "6 cases" in output and "by +0.1667" in output  # WT goes from 1/2 to 1, and is a third of the mean
    predictions = write_masks(tmp_path / "pred", {"a": with_speck()}, UMCF_JSON)
    umcf("postprocess", "apply", predictions, "--rules", model, "-o", tmp_path / "out")
    np.testing.assert_array_equal(load(tmp_path / "out/a.nii.gz"), tumour())


@pytest.mark.parametrize(("edition", "gain"), [("2023", "+0.1667"), ("2024-gli", "+0.0000"), ("2025-ssa", "+0.0000")])
def test_an_ensembles_rules_are_fitted_by_the_editions_own_score(tmp_path, umcf, edition, gain):
    """From 2024 the scorer deletes a speck itself, so removing it gains nothing."""
    ensemble = write_masks(tmp_path / "ensemble", dict.fromkeys("abcde", with_speck()))
    references = write_masks(tmp_path / "ref", dict.fromkeys("abcde", tumour()))

    output = umcf("postprocess", "fit", ensemble, "--references", references, "--edition", edition)

    assert "mean Lesion Dice" in output and f"by {gain}" in output
    assert load_rules(ensemble)[0] == Rules(wt_component_mm3=10 if edition == "2023" else 0)


def test_fitted_and_edited_rules_travel_with_nnunets_export(tmp_path, monkeypatch, umcf, write_model):
    from nnunetv2.model_sharing.model_export import export_pretrained_model
    from nnunetv2.model_sharing.model_import import install_model_from_zip_file

    (results := tmp_path / "results/Dataset001_A").mkdir(parents=True)
    model = write_model("A", {"validation": with_speck()})
    model = model.rename(results / model.name)
    for name in ("checkpoint_final.pth", "progress.png"):
        (model / "fold_1" / name).touch()
    (model / "dataset_fingerprint.json").touch()

    def exported_rules(elsewhere):
        monkeypatch.setenv("nnUNet_results", str(results.parent))
        export_pretrained_model(results.name, str(tmp_path / "model.zip"), ["3d_fullres"], "A", folds=(1,))
        monkeypatch.setenv("nnUNet_results", str(elsewhere))
        install_model_from_zip_file(str(tmp_path / "model.zip"))
        return load_rules(elsewhere / results.name / model.name)[0]

    umcf("postprocess", "fit", model, "--metric", "lesion_dice")
    assert exported_rules(tmp_path / "first") == Rules(wt_component_mm3=10)

    file = model / "umcf_postprocessing.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"et_total_mm3": 200}))
    umcf("postprocess", "attach", model)
    assert exported_rules(tmp_path / "second") == Rules(wt_component_mm3=10, et_total_mm3=200)


def test_a_rule_that_helps_one_patient_only_is_not_kept(umcf, write_model):
    model = write_model("Plain", {"validation": tumour()})
    save(with_speck(), model / f"fold_0/validation/{CASES[0]}.nii.gz")
    assert "no rule is kept" in umcf("postprocess", "fit", model)
    assert load_rules(model)[0] == Rules()


def test_models_are_compared_on_the_folds_they_share(tmp_path, umcf, write_model):
    stock = write_model("Stock", {"validation": tumour((1, 3, 2), 2)}, description=NNUNET_SCRIPT_JSON)
    text = write_model("Text", {"validation": tumour(), "validation_no_reports": tumour(shift=2)}, folds=[0])

    output = umcf("compare", stock, text, "--csv", tmp_path / "c.csv", "--markdown", tmp_path / "c.md")

    assert output == (tmp_path / "c.md").read_text(encoding="utf-8")
    assert "3 cases" in output and "fold 1" in output and "**+0.2000 (+0.2000, +0.2000)**" in output
    core = [row for row in rows(tmp_path / "c.csv") if (row["metric"], row["region"]) == ("dice", "TC")]
    assert [(row["model"], row["mean"], row["low"]) for row in core] == [
        ("Stock", "0.750000", ""),
        ("Text, with reports", "1.000000", "0.250000"),
        ("Text, no reports", "0.750000", "0.000000"),
    ]


def test_folders_of_predictions_are_compared_only_on_the_same_cases(tmp_path, umcf):
    a, b = (
        write_masks(tmp_path / name, dict.fromkeys("xy", tumour(shift=n)), UMCF_JSON) for n, name in enumerate("ab")
    )
    assert "-0.1000" in umcf("compare", a, b, "--references", a)
    (b / "y.nii.gz").unlink()
    assert "only one has y" in umcf("compare", a, b, "--references", a, status=1)


def test_these_commands_do_not_import_torch():
    modules = ", ".join(
        f"nnunetv2_umcf.cli.{name}" for name in ("convert", "submit", "evaluate", "postprocess", "compare")
    )
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"]).returncode
        == 0
    )
