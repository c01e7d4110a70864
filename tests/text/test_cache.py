import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import text_priors.priors
from nnunetv2_umcf.cli.main import main
from text_priors import CACHE_NAME, Phrase, TextPriorError, encode_reports, identify_encoder, load_priors
from text_priors.cache import read_cache

TEXTS = {"a": "Left frontal mass. No edema.", "b": "Right temporal mass. Edema."}
CASES = ["a", "b", "c"]


def image_folder(folder, texts=TEXTS, cases=CASES):
    folder.mkdir(parents=True)
    for case in cases:
        (folder / f"{case}_0000.nii.gz").touch()
    for case, text in texts.items():
        (folder / f"{case}.txt").write_text(text)
    return folder


@pytest.fixture
def images(tmp_path):
    return image_folder(tmp_path / "images")


@pytest.fixture
def cache(images, bert):
    load_priors(images / CACHE_NAME, CASES, images, str(bert))
    return images / CACHE_NAME


def texts_of(priors):
    return {case: [phrase.text for phrase in prior.phrases] for case, prior in priors.cases.items()}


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


def test_no_reports_need_no_encoder_and_leave_no_file(tmp_path):
    images = image_folder(tmp_path / "images", {})
    for reports in (images, tmp_path / "elsewhere", None):
        assert load_priors(images / CACHE_NAME, CASES, reports).cases == {}
    assert len(list(images.iterdir())) == len(CASES)


def test_misnamed_reports_beside_the_images_are_an_error_but_other_notes_are_not(tmp_path):
    images = image_folder(tmp_path / "images", {"todo": "Ask for reports"}, ["case_001"])
    assert load_priors(images / CACHE_NAME, ["case_001"], images).cases == {}
    (images / "Patient 1.txt").write_text("Edema")
    with pytest.raises(TextPriorError, match=r"Patient 1 \(for case_001\?\)"):
        load_priors(images / CACHE_NAME, ["case_001"], images)


def test_only_the_new_phrases_of_an_edited_report_are_encoded(cache, images, encoded):
    (images / "a.txt").write_text("Left frontal mass. Necrosis.")
    assert texts_of(load_priors(cache, CASES, images))["a"] == ["left frontal mass", "necrosis"]
    assert encoded == ["necrosis"]


def test_changed_rules_are_applied_to_unchanged_reports(cache, images, monkeypatch):
    monkeypatch.setattr("text_priors.phrases.extract_phrases", lambda report: [Phrase("new", "present", None)])
    assert texts_of(load_priors(cache, ["a"], images)) == {"a": ["left frontal mass", "edema"]}
    monkeypatch.setattr(text_priors.priors, "rules_digest", lambda: "other")
    assert texts_of(load_priors(cache, ["a"], images)) == {"a": ["new"]}


@pytest.mark.parametrize("remove", [lambda file: file.unlink(), lambda file: file.write_text(" \n")])
def test_a_deleted_or_emptied_report_leaves_the_cache(cache, images, remove, caplog):
    remove(images / "a.txt")
    assert list(load_priors(cache, CASES, images).cases) == ["b"] == list(read_cache(cache).cases)
    assert "no longer a prior: a" in caplog.text


def test_the_cache_alone_is_enough_and_says_so(tmp_path, images, bert, caplog):
    encoder = shutil.copytree(bert, tmp_path / "encoder")
    cache = tmp_path / "preprocessed" / CACHE_NAME
    made = load_priors(cache, CASES, images, str(encoder), with_generic=True)
    shutil.rmtree(encoder), shutil.rmtree(images)

    for choice in (None, str(encoder), made.encoder):
        priors = load_priors(cache, CASES, images, choice, with_generic=True)
        assert_encoded_with(priors, bert)
        np.testing.assert_array_equal(priors.generic.vectors, made.generic.vectors)
    assert "The reports of a, b are not in" in caplog.text
    image_folder(images, {"c": "Edema."})  # One new report does not make the others deleted.
    assert list(load_priors(cache, CASES, images).cases) == CASES


def test_a_model_neither_uses_nor_replaces_another_encoders_cache(cache, images, other_bert):
    before, model = cache.read_bytes(), identify_encoder(str(other_bert))
    assert_encoded_with(load_priors(cache, CASES, images, model), other_bert)
    for case in TEXTS:
        (images / f"{case}.txt").unlink()
    for encoder in (model, str(other_bert)):
        with pytest.raises(TextPriorError, match="reports of a, b are not in"):
            load_priors(cache, CASES, images, encoder)
    assert cache.read_bytes() == before


def test_naming_another_encoder_or_pooling_rebuilds(cache, images, other_bert):
    load_priors(cache, ["a"], images, str(other_bert))
    mean = load_priors(cache, CASES, images)
    assert_encoded_with(mean, other_bert)
    first = load_priors(cache, CASES, images, pooling="cls")
    assert first.encoder == identify_encoder(str(other_bert), "cls")
    assert not np.allclose(first.cases["a"].vectors, mean.cases["a"].vectors)


@pytest.mark.parametrize("step", ["FileLock", "write_cache"])
def test_a_read_only_folder_stops_preparation_but_not_prediction(images, bert, monkeypatch, step):
    def refuse(*_):
        raise PermissionError("read-only")

    monkeypatch.setattr(text_priors.priors, step, refuse)
    assert_encoded_with(load_priors(images / CACHE_NAME, CASES, images, identify_encoder(str(bert))), bert)
    with pytest.raises(PermissionError):
        load_priors(images / CACHE_NAME, CASES, images, str(bert))


def test_a_chosen_table_is_remembered_and_watched(tmp_path, cache, images, caplog):
    table = tmp_path / "reports.csv"
    table.write_text("case,report\na,Cyst\nc,Shift")
    load_priors(cache, CASES, table)
    assert texts_of(load_priors(cache, CASES, images)) == {"a": ["cyst"], "c": ["shift"]}
    assert "not from the differing ones beside the images (a, b)" in caplog.text
    table.write_text("case,report\na,Necrosis")
    assert texts_of(load_priors(cache, CASES, images)) == {"a": ["necrosis"]}
    table.unlink()
    assert texts_of(load_priors(cache, CASES, images)) == {"a": ["necrosis"]}
    with pytest.raises(TextPriorError, match="does not exist"):
        load_priors(cache, CASES, table)
    assert list(load_priors(cache, CASES, images, chosen=True).cases) == ["a", "b"]


def test_parts_of_a_folder_add_up(images, bert):
    for part in (["c"], ["a"], ["b"]):
        priors = load_priors(images / CACHE_NAME, part, images, identify_encoder(str(bert)))
        assert priors.cases.keys() == TEXTS.keys() & set(part)
    assert list(read_cache(images / CACHE_NAME).cases) == ["a", "b"]


def test_five_folds_at_once_encode_once(images, bert, encoded):
    with ThreadPoolExecutor(5) as pool:
        folds = list(pool.map(lambda _: load_priors(images / CACHE_NAME, CASES, images, str(bert)), range(5)))
    assert sorted(encoded) == ["edema", "left frontal mass", "right temporal mass"]
    assert all(np.array_equal(fold.cases["a"].vectors, folds[0].cases["a"].vectors) for fold in folds)


def test_own_vocabulary_is_remembered_and_has_no_side(tmp_path, cache, images):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("left tumor\n\nrim\n", encoding="utf-16")
    load_priors(cache, CASES, images, with_generic=True, vocabulary=vocabulary)
    vocabulary.write_text("left tumor\ncyst")
    generic = load_priors(cache, CASES, images, with_generic=True).generic
    assert generic.phrases == (Phrase("left tumor", "present", None), Phrase("cyst", "present", None))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data.replace(b'version\\": 1', b'version\\": 9')]
)
def test_a_damaged_or_newer_cache_is_refused(cache, images, damage):
    cache.write_bytes(damage(cache.read_bytes()))
    with pytest.raises(TextPriorError, match="Delete it"):
        load_priors(cache, CASES, images)


def test_the_command_prepares_a_dataset_and_its_test_folder(tmp_path, monkeypatch, bert, other_bert, capsys):
    raw, cache = tmp_path / "raw" / "Dataset007_X", tmp_path / "pre" / "Dataset007_X" / CACHE_NAME
    monkeypatch.setenv("nnUNet_raw", str(tmp_path / "raw"))
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path / "pre"))
    image_folder(raw / "imagesTr")
    tests = image_folder(raw / "imagesTs", {"t": "Cyst."}, ["t"])

    for folder in (bert, other_bert):
        assert main(["priors", "7", "--encoder", str(folder)]) == 0
        training, test = read_cache(cache), read_cache(tests / CACHE_NAME)
        assert training.index.encoder == test.index.encoder == identify_encoder(str(folder))
    assert (list(training.cases), len(training.generic.phrases), list(test.cases)) == (["a", "b"], 12, ["t"])
    assert "2 of 3 cases have a report.\n  Without a report: c." in capsys.readouterr().out

    (tmp_path / "all.csv").write_text("case,report\nc,Mass\nt,Shift")
    assert main(["priors", "7", "--reports", str(tmp_path / "all.csv")]) == 0
    assert main(["priors", str(tests)]) == 0
    assert read_cache(tests / CACHE_NAME).cases["t"].phrases[0].text == "shift"
    assert main(["priors", "7", "--reports", str(tmp_path / "typo")]) == 1
    shutil.rmtree(raw)
    assert main(["priors", "7"]) == 0
    assert list(read_cache(cache).cases) == ["c"]
