"""The cache of vectors, and files of format 1."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nnunetv2_umcf.cli.main import main
from nnunetv2_umcf.priors import case_priors, training_priors
from tests.stored_files import write_release
from text_priors import CACHE_NAME, EncoderId, Phrase, TextPriorError, encode_reports, identify_encoder, load_priors
from text_priors.cache import read_cache, read_format_1

TEXTS = {"a": "Left frontal mass. No edema.", "b": "Right temporal mass. Edema."}
CASES = ["a", "b", "c"]
STORED = Path(__file__).parents[1] / "stored" / "0.1.0"
OLD = json.loads(json.loads((STORED / "cache_layout.json").read_text())["metadata"]["text_priors"])


@pytest.fixture
def images(tmp_path, image_folder):
    return image_folder(tmp_path / "images", CASES, TEXTS)


@pytest.fixture
def cache(images, bert):
    load_priors(images / CACHE_NAME, CASES, images, str(bert))
    return images / CACHE_NAME


def assert_encoded_with(priors, folder):
    expected = encode_reports(TEXTS, identify_encoder(str(folder)))
    assert priors.cases.keys() == expected.keys()
    for case, prior in expected.items():
        np.testing.assert_allclose(priors.cases[case].vectors, prior.vectors, atol=1e-5)


def test_a_second_run_encodes_and_writes_nothing(cache, images, bert, encoded):
    stamp = cache.stat().st_mtime_ns
    for encoder in (None, str(bert), identify_encoder(str(bert))):
        priors = load_priors(cache, CASES, images, encoder)
    assert (encoded, cache.stat().st_mtime_ns, priors.width) == ([], stamp, 32)
    assert_encoded_with(priors, bert)
    assert cache.stat().st_mode == (images / "a.txt").stat().st_mode


def test_no_reports_need_no_encoder_and_leave_no_file(tmp_path, image_folder):
    images = image_folder(tmp_path / "images", CASES)
    for reports in (images, None):
        assert load_priors(images / CACHE_NAME, CASES, reports).cases == {}
    assert main(["priors", str(images)]) == 0
    assert len(list(images.iterdir())) == len(CASES)


def test_only_the_new_phrases_of_an_edited_report_are_encoded(cache, images, encoded):
    (images / "a.txt").write_text("Left frontal mass. Necrosis.")
    assert [p.text for p in load_priors(cache, CASES, images).cases["a"].phrases] == ["left frontal mass", "necrosis"]
    assert encoded == ["necrosis"]


def test_the_cache_gives_no_case_a_report(cache, images):
    for case in TEXTS:
        (images / f"{case}.txt").unlink()
    assert load_priors(cache, CASES, images).cases == {}


def test_encoders_stand_side_by_side_and_one_must_be_named(cache, images, bert, other_bert, encoded):
    load_priors(cache, CASES, images, str(other_bert))
    encoded.clear()
    first, second = (load_priors(cache, CASES, images, str(folder)) for folder in (bert, other_bert))
    assert encoded == []
    assert_encoded_with(first, bert), assert_encoded_with(second, other_bert)
    with pytest.raises(TextPriorError, match=f"2 encoders that could be meant: {bert}, {other_bert}.*encoder="):
        load_priors(cache, CASES, images)
    projected = load_priors(cache, CASES, images, str(bert), pooling="cls")
    assert not np.allclose(projected.cases["a"].vectors, first.cases["a"].vectors)


def test_a_model_finds_its_moved_encoder_through_the_cache(tmp_path, images, bert):
    model = identify_encoder(str(shutil.copytree(bert, tmp_path / "old")))
    load_priors(images / CACHE_NAME, ["a"], images, model)
    (tmp_path / "old").rename(tmp_path / "new")
    assert main(["priors", str(images), "--encoder", str(tmp_path / "new")]) == 0
    (images / "c.txt").write_text("Necrosis.")
    assert list(case_priors({"c": [images / "c_0000.nii.gz"]}, images, model)) == ["c"]


def test_a_read_only_folder_stops_only_the_command(images, bert, monkeypatch):
    def refuse(*_):
        raise PermissionError("read-only")

    monkeypatch.setattr("text_priors.priors.FileLock", refuse)
    assert_encoded_with(load_priors(images / CACHE_NAME, CASES, images, str(bert)), bert)
    assert main(["priors", str(images), "--encoder", str(bert)]) == 1


def test_five_folds_at_once_encode_once(dataset, image_folder, bert, encoded):
    image_folder(dataset.raw / "imagesTr", CASES, TEXTS)
    with ThreadPoolExecutor(5) as pool:
        folds = list(pool.map(lambda _: training_priors(dataset, CASES, str(bert)), range(5)))
    assert len(encoded) == len(set(encoded)) == 3 + 12
    assert all(np.array_equal(fold.cases["a"].vectors, folds[0].cases["a"].vectors) for fold in folds)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data.replace(b'version\\": 2', b'version\\": 9')]
)
def test_a_damaged_or_newer_cache_is_refused(cache, images, damage):
    cache.write_bytes(damage(cache.read_bytes()))
    with pytest.raises(TextPriorError, match="Delete it"):
        load_priors(cache, CASES, images)


def write_format_1(folder, source=None):
    """The recorded layout. As in a real file, one text has one vector."""
    rows = {f"case/{case}": own for case, own in OLD["phrases"].items()} | {"generic": OLD["generic"]}
    tensors = {
        key: np.stack([np.random.default_rng(list(text.encode())).random(384, np.float32) for text, _, _ in own])
        for key, own in rows.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / CACHE_NAME, {"text_priors": json.dumps(OLD | {"reports": source})})
    return load_file(folder / CACHE_NAME)


def assert_whole(cases, tensors):
    assert cases.keys() == OLD["phrases"].keys()
    for case, rows in OLD["phrases"].items():
        assert cases[case].phrases == tuple(Phrase(*row) for row in rows)
        np.testing.assert_array_equal(cases[case].vectors, tensors[f"case/{case}"])


@pytest.mark.parametrize("then", ["nothing", "umcf priors", "a second encoder"])
def test_a_node_with_only_a_format_1_file_trains_as_before(dataset, monkeypatch, bert, then):
    monkeypatch.delenv("nnUNet_raw")
    tensors, cases = write_format_1(dataset.preprocessed), [*OLD["phrases"], "BraTS20_Training_002"]
    if then == "umcf priors":
        assert main(["priors", "7"]) == 0
    if then == "a second encoder":
        training_priors(dataset, cases, str(bert))
    assert (read_format_1(dataset.preprocessed / CACHE_NAME) is None) == (then != "nothing")

    priors = training_priors(dataset, cases, OLD["encoder"]["name"] if then == "a second encoder" else "")

    assert (priors.encoder, priors.width) == (EncoderId(**OLD["encoder"]), 384)
    assert_whole(priors.cases, tensors)
    np.testing.assert_array_equal(priors.generic.vectors, tensors["generic"])


def test_each_stored_case_keeps_its_own_vectors(tmp_path):
    cache = write_release(STORED, tmp_path / "release") / "preprocessed" / CACHE_NAME
    priors = load_priors(cache, list(OLD["phrases"]), tmp_path / "raw" / "imagesTr", with_generic=True)
    assert_whole(priors.cases, load_file(cache))
    np.testing.assert_array_equal(priors.generic.vectors, load_file(cache)["generic"])


def test_a_format_1_table_still_overrules_the_reports_beside_the_images(dataset, image_folder):
    tensors, cases = write_format_1(dataset.preprocessed, "/gone/reports.csv"), [*OLD["phrases"], "other"]
    image_folder(dataset.raw / "imagesTr", cases, dict.fromkeys(cases, "Cyst."))
    assert_whole(training_priors(dataset, cases, "").cases, tensors)
    assert main(["priors", "7"]) == 0
    assert_whole(training_priors(dataset, cases, "").cases, tensors)


@pytest.mark.parametrize("source", [None, "/gone/reports.csv"])
def test_a_format_1_file_in_an_image_folder_counts_once_the_user_vouches(tmp_path, image_folder, source, caplog):
    images, model = image_folder(tmp_path / "images", OLD["phrases"]), EncoderId(**OLD["encoder"])
    tensors, cases = write_format_1(images, source), {case: [images / f"{case}_0000.nii.gz"] for case in OLD["phrases"]}
    if source:
        with pytest.raises(TextPriorError, match="--same-patients"):
            case_priors(cases, images, model)
    else:
        assert case_priors(cases, images, model) == {}
        assert "--same-patients" in caplog.text
    assert main(["priors", str(images)]) == 1
    assert main(["priors", str(images), "--same-patients"]) == 0
    assert_whole(case_priors(cases, images, model), tensors)


def test_phrases_of_a_format_1_file_that_no_report_has_any_longer_are_forgotten(tmp_path, image_folder):
    case = "BraTS20_Training_003"
    images = image_folder(tmp_path / "images", [case], {case: "Central necrosis."})
    write_format_1(images)
    assert main(["priors", str(images)]) == 0
    (vectors,) = read_cache(images / CACHE_NAME).values()
    assert vectors.keys() == {"central necrosis", *(text for text, _, _ in OLD["generic"])}
    assert b"frontal" not in b"".join(file.read_bytes() for file in images.glob("text_priors.*"))
