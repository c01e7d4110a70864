import pytest

from tests.tiny_encoder import write_tiny_encoder


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def other_bert(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("other_bert"), seed=1)


@pytest.fixture
def encoded(monkeypatch):
    """Every text that an encoder is given."""
    from text_priors.model import TextEncoder

    texts, encode = [], TextEncoder.encode
    monkeypatch.setattr(TextEncoder, "encode", lambda self, batch: texts.extend(batch) or encode(self, batch))
    return texts
