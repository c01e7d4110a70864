import gzip

import pytest

from nnunetv2_umcf.files.datasets import Dataset
from tests.tiny_encoder import write_tiny_encoder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def other_bert(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("other_bert"), seed=1)


@pytest.fixture
def image_folder():
    """Makes a folder of images, each with bytes of its own, and of reports."""

    def make(folder, cases, texts=()):
        folder.mkdir(parents=True, exist_ok=True)
        for case in cases:
            (folder / f"{case}_0000.nii.gz").write_bytes(gzip.compress(f"{folder} {case}".encode()))
        for case in texts:
            (folder / f"{case}.txt").write_text(texts[case])
        return folder

    return make


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("nnUNet_raw", str(tmp_path / "raw"))
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path / "preprocessed"))
    return Dataset("Dataset007_X")


@pytest.fixture
def encoded(monkeypatch):
    """Every text that an encoder is given."""
    from text_priors.model import TextEncoder

    texts, encode = [], TextEncoder.encode
    monkeypatch.setattr(TextEncoder, "encode", lambda self, batch: texts.extend(batch) or encode(self, batch))
    return texts
