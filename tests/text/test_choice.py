"""Which report a case has, through the functions that training, prediction and the doctor call."""

import gzip
import os
import shutil
import sys

import numpy as np
import pytest

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.cases import find_cases
from nnunetv2_umcf.priors import case_priors, check_priors, training_priors
from text_priors import CACHE_NAME, EncoderId, Phrase, TextPriorError, identify_encoder, load_priors

CASES, TEXTS = ["a", "b", "c"], {"a": "Edema.", "b": "Cyst."}
BESIDE, FROM_TABLE = {"a": "edema", "b": "cyst"}, {"a": "necrosis", "c": "hemorrhage"}


def said(priors):
    return {case: " ".join(phrase.text for phrase in prior.phrases) for case, prior in priors.items()}


@pytest.fixture
def predicted(bert):
    model = identify_encoder(str(bert))
    return lambda folder, given=None: said(case_priors(find_cases(folder, ["T1"]), folder, model, given))


@pytest.fixture
def store(bert):
    def run(target, *options):
        assert main(["priors", str(target), "--encoder", str(bert), *map(str, options)]) == 0

    return run


@pytest.fixture
def images(tmp_path, image_folder):
    return image_folder(tmp_path / "images", CASES, TEXTS)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "r.csv").write_text("case,report\na,Necrosis.\nc,Hemorrhage.\nt,Left mass.")
    return tmp_path / "r.csv"


def test_prediction_writes_nothing_and_remembers_nothing(images, table, predicted):
    before = sorted(images.iterdir())
    assert predicted(images, table) == FROM_TABLE
    assert predicted(images) == BESIDE
    assert sorted(images.iterdir()) == before
    for case in TEXTS:
        (images / f"{case}.txt").unlink()
    assert predicted(images) == {}


def test_cases_without_reports_need_no_encoder(tmp_path, image_folder):
    images = image_folder(tmp_path / "images", CASES, {"todo": "Ask for reports"})
    assert case_priors(find_cases(images, ["T1"]), images, EncoderId("/gone", "sha256:0", "mean")) == {}


@pytest.mark.parametrize("ending", [".nii.gz", ".nii"])
@pytest.mark.parametrize("from_table", [False, True])
def test_a_snapshot_follows_the_images_and_not_their_name(tmp_path, table, store, predicted, ending, from_table):
    def scan(voxel):
        """Two scans differ in one voxel in the middle, and not in size."""
        data = np.random.default_rng(0).bytes(50_000) + bytes([voxel]) + bytes(50_000)
        (images / f"a_0000{ending}").write_bytes(gzip.compress(data, 0, mtime=0) if ending == ".nii.gz" else data)

    (images := tmp_path / "images").mkdir()
    scan(1), (images / "a.txt").write_text("Necrosis.")
    store(images, *(["--reports", table] if from_table else []))
    (images / "a.txt").unlink()
    assert predicted(shutil.copytree(images, tmp_path / "copy")) == {"a": "necrosis"}
    scan(2)
    assert predicted(images) == {} == load_priors(images / CACHE_NAME, ["a"], images).cases
    store(images)
    assert predicted(images) == {}


def test_brats_case_folders_have_reports_and_snapshots(tmp_path, store, predicted):
    for case in ("BraTS2021_00001", "BraTS2021_00002"):
        (tmp_path / case).mkdir()
        (tmp_path / case / f"{case}_t1.nii.gz").write_text(case)
    (report := tmp_path / case / "report.txt").write_text("Edema.")
    store(tmp_path)
    report.unlink()
    assert predicted(tmp_path) == {case: "edema"}


@pytest.mark.parametrize("remove", [lambda file: file.unlink(), lambda file: file.write_text(" \n")])
def test_a_deleted_or_emptied_report_is_withdrawn(images, store, predicted, bert, remove):
    store(images)
    remove(images / "a.txt")
    assert predicted(images) == {"b": "cyst"}
    assert case_priors({"a": [images / "a_0000.nii.gz"]}, None, identify_encoder(str(bert))) == {}


def test_a_stored_table_overrules_only_the_reports_that_were_there(images, table, store, predicted):
    store(images, "--reports", table)
    table.unlink()
    store(images)
    assert predicted(images) == FROM_TABLE
    (images / "a.txt").write_text("Left mass.")
    assert predicted(images) == FROM_TABLE | {"a": "left mass"}
    store(images, "--reports", images)
    assert predicted(images) == BESIDE | {"a": "left mass"}


def test_cases_with_one_file_name_each_get_their_own_report(tmp_path, image_folder, bert):
    folders = [image_folder(tmp_path / name, ["image"], {"image": text}) for name, text in TEXTS.items()]
    folders.append(image_folder(tmp_path / "c", ["image"]))
    cases, model = {f"key {f.name}": [f / "image_0000.nii.gz"] for f in folders}, identify_encoder(str(bert))
    assert said(case_priors(cases, None, model)) == {"key a": "edema", "key b": "cyst"}
    (tmp_path / "r.csv").write_text("case,report\nimage,Cyst.\nc,Necrosis.")
    assert said(case_priors(cases, None, model, tmp_path / "r.csv")) == {"key c": "necrosis"}


def test_a_report_in_another_patients_subfolder_is_not_taken(tmp_path, image_folder, predicted):
    image_folder(tmp_path / "images" / "done", ["a"], {"a": "Edema."})
    assert predicted(image_folder(tmp_path / "images", ["a"])) == {}


def test_misnamed_reports_are_an_error_and_documents_are_named(tmp_path, image_folder, predicted, caplog):
    images = image_folder(tmp_path / "images", ["case_001"])
    (images / "case_001.docx").touch()
    assert predicted(images) == {}
    assert f"Not read (save as .txt): {images / 'case_001.docx'}" in caplog.text
    (images / "Case 1.txt").write_text("Edema.")
    with pytest.raises(TextPriorError, match=r"Case 1 \(for case_001\?\)"):
        predicted(images)


def test_an_id_map_serves_reports_beside_the_images(tmp_path, image_folder, store, predicted):
    images = image_folder(tmp_path / "images", ["a"], {"old_7": "Edema."})
    (tmp_path / "map.csv").write_text("old_7,a")
    assert main(["priors", str(images), "--id-map", str(tmp_path / "map.csv")]) == 1
    store(images, "--reports", images, "--id-map", tmp_path / "map.csv")
    assert predicted(images) == {"a": "edema"}


def test_training_and_inspection_read_the_same_stored_table(dataset, image_folder, table, store, predicted):
    images = image_folder(dataset.raw / "imagesTr", CASES, TEXTS)
    tests = image_folder(dataset.raw / "imagesTs", ["t", "c"])
    store(7, "--reports", table)
    assert said(training_priors(dataset, CASES, "").cases) == predicted(images) == FROM_TABLE
    assert predicted(tests) == {"t": "left mass"}
    assert check_priors(dataset)[0] == "2 of 3 cases have a report"
    assert check_priors(dataset, test=True)[0] == "1 of 2 cases have a report"


def test_a_node_trains_from_the_snapshot_without_reports_or_encoder(dataset, image_folder, tmp_path, bert, monkeypatch):
    image_folder(dataset.raw / "imagesTr", CASES, TEXTS)
    encoder = shutil.copytree(bert, tmp_path / "encoder")
    (tmp_path / "words.txt").write_text("left tumor\n\nrim\n", encoding="utf-16")
    assert main(["priors", "7", "--encoder", str(encoder), "--vocabulary", str(tmp_path / "words.txt")]) == 0
    at_home = training_priors(dataset, CASES, "")
    shutil.rmtree(encoder), shutil.rmtree(dataset.raw)
    monkeypatch.setitem(sys.modules, "text_priors.model", None)

    assert main(["priors", "7"]) == 0
    for choice in ("", str(encoder), at_home.encoder):
        priors = training_priors(dataset, CASES, choice)
        assert said(priors.cases) == BESIDE
        np.testing.assert_array_equal(priors.cases["a"].vectors, at_home.cases["a"].vectors)
        assert priors.generic.phrases == (Phrase("left tumor", "present", None), Phrase("rim", "present", None))


def test_a_node_without_a_snapshot_does_not_train_without_reports(dataset, image_folder, bert):
    image_folder(dataset.raw / "imagesTr", CASES, TEXTS)
    training_priors(dataset, CASES, str(bert))
    shutil.rmtree(dataset.raw)
    with pytest.raises(UmcfError, match="umcf priors 7"):
        training_priors(dataset, CASES, "")


def test_the_command_keeps_every_cached_encoder_current(dataset, image_folder, store, bert, other_bert, encoded):
    images = image_folder(dataset.raw / "imagesTr", CASES, TEXTS)
    store(7)
    store(7, "--encoder", other_bert)
    (images / "c.txt").write_text("Necrosis.")
    with pytest.raises(UmcfError, match="of c have changed"):
        check_priors(dataset)
    encoded.clear()
    assert main(["priors", "7"]) == 0
    assert encoded == ["necrosis"] * 2
    assert [encoder.name for encoder in check_priors(dataset)[1]] == [str(bert), str(other_bert)]
    with pytest.raises(TextPriorError, match="2 encoders"):
        training_priors(dataset, CASES, "")


def test_a_table_that_changed_is_pointed_out_until_it_is_stored_again(dataset, image_folder, table, store):
    image_folder(dataset.raw / "imagesTr", CASES)
    store(7, "--reports", table)
    os.utime(table, (0, table.stat().st_mtime + 1))
    store(7)
    with pytest.raises(UmcfError, match="r.csv may now read differently"):
        check_priors(dataset)
    store(7, "--reports", table)
    assert check_priors(dataset)[0] == "2 of 3 cases have a report"


def test_the_cache_and_the_snapshot_are_no_more_readable_than_the_reports(images, table, store, other_bert):
    table.chmod(0o600)
    store(images, "--reports", table)
    store(images)
    (images / "a.txt").write_text("Left mass.")
    load_priors(images / CACHE_NAME, ["a"], images, str(other_bert))
    assert [file.stat().st_mode & 0o777 for file in images.glob("text_priors.*")] == [0o600] * 2
