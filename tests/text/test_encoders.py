import json
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from tests.tiny_encoder import tiny_config, tiny_vocabulary, write_tiny_encoder
from text_priors import EncoderId, TextPriorError, encode_reports, identify_encoder
from text_priors.encoders import BIOMEDCLIP, PINNED, choose_encoder

PHRASES = ["ring enhancement", "Left FLAIR signal, 3 cm", "central necrosis", "edema"]


def vectors(folder, pooling="mean"):
    report = "\n".join(f"[present] {phrase}" for phrase in PHRASES)
    return encode_reports({"case": report}, identify_encoder(str(folder), pooling))["case"].vectors


def equation_2(model, vocabulary, lower_case):
    """One phrase at a time, and the mean of all but [CLS] and [SEP]."""
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(vocabulary)}, do_lower_case=lower_case)
    with torch.no_grad():
        states = [model.eval()(torch.tensor([tokenizer.encode(phrase)])).last_hidden_state for phrase in PHRASES]
    return np.stack([state[0, 1:-1].mean(0) for state in states])


def test_biomedclip_layout_matches_open_clip(tmp_path):
    open_clip = pytest.importorskip("open_clip")
    vocabulary, base, folder = tiny_vocabulary(), tmp_path / "base", tmp_path / "clip"
    tiny_config(vocabulary).save_pretrained(base)
    folder.mkdir()
    text = {"hf_model_name": str(base), "hf_tokenizer_name": str(base), "hf_proj_type": "mlp", "context_length": 256}
    text["hf_pooler_type"] = "cls_last_hidden_state_pooler"
    vision = {"timm_model_name": "test_vit", "timm_pool": "", "timm_proj": "linear", "image_size": 160}
    config = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": text}
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer", "do_lower_case": true}')
    torch.manual_seed(0)
    state = open_clip.CustomTextCLIP(16, vision, text | {"hf_model_pretrained": False}).state_dict()
    state["text.transformer.embeddings.position_ids"] = torch.arange(512)[None]
    torch.save(state, folder / "open_clip_pytorch_model.bin")

    reference = open_clip.create_model_from_pretrained(f"local-dir:{folder}", return_transform=False).eval()
    with torch.no_grad():
        expected = reference.encode_text(open_clip.get_tokenizer(f"local-dir:{folder}")(PHRASES)).numpy()

    assert np.abs(expected[0] - expected[2]).max() > 0.01
    np.testing.assert_allclose(vectors(folder, "cls"), expected, rtol=0, atol=1e-5)
    np.testing.assert_allclose(vectors(folder), equation_2(reference.text.transformer, vocabulary, True), atol=1e-5)


def test_cased_bert_without_tokenizer_settings_keeps_case(tmp_path):
    vocabulary = tiny_vocabulary(cased=True)
    model = transformers.BertForPreTraining(tiny_config(vocabulary))
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))

    np.testing.assert_allclose(vectors(tmp_path), equation_2(model.bert, vocabulary, False), atol=1e-5)
    assert not np.allclose(vectors(tmp_path), equation_2(model.bert, vocabulary, True), atol=1e-3)


def test_distilbert_keeps_its_shipped_lower_casing(tmp_path):
    vocabulary = tiny_vocabulary(cased=True)
    config = transformers.DistilBertConfig(vocab_size=len(vocabulary), dim=32, n_layers=1, n_heads=4, hidden_dim=64)
    model = transformers.DistilBertForMaskedLM(config)
    model.save_pretrained(tmp_path)
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": true}')

    np.testing.assert_allclose(vectors(tmp_path), equation_2(model.distilbert, vocabulary, True), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("vocab.txt", None, r"every word into \[UNK\]"),
        ("model.safetensors", None, "holds no weights"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "Cannot load the encoder"),
        ("config.json", '{"model_type": "distilbert", "dim": 32, "n_heads": 4, "vocab_size": 155}', "Cannot load"),
    ],
)
def test_a_broken_folder_is_an_error_not_a_random_encoder(tmp_path, bert, file, content, cause):
    folder = shutil.copytree(bert, tmp_path / "broken")
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(TextPriorError, match=cause):
        vectors(folder)


def test_missing_layers_are_an_error(tmp_path, bert):
    config = shutil.copytree(bert, tmp_path / "deeper") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 3}))
    with pytest.raises(TextPriorError, match="16 weights are missing"):
        vectors(config.parent)


def test_a_folder_is_known_by_its_content(tmp_path, bert):
    original, copy = identify_encoder(str(bert)), identify_encoder(str(shutil.copytree(bert, tmp_path / "copy")))
    assert copy.same_vectors_as(original)
    write_tiny_encoder(copy.name, seed=2)
    assert not identify_encoder(copy.name).same_vectors_as(original)
    with pytest.raises(TextPriorError, match="have changed"):
        encode_reports({"case": "Edema."}, copy)


@pytest.fixture
def offline_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_a_fetched_hub_model_works_offline(offline_hub, bert):
    commit, model = "ab" * 20, offline_hub / "models--lab--tiny"
    shutil.copytree(bert, model / "snapshots" / commit)
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text(commit)

    assert identify_encoder("lab/tiny").revision == commit
    np.testing.assert_array_equal(vectors("lab/tiny"), vectors(bert))


def test_an_encoder_out_of_reach_says_how_to_fetch_it(offline_hub):
    with pytest.raises(TextPriorError, match="hf download microsoft/BiomedCLIP-.* --revision 9f341de24bfb"):
        vectors("biomedclip")


@pytest.mark.parametrize("online", [True, False])
def test_weights_that_another_program_fetched_without_a_tokenizer_are_completed(offline_hub, bert, monkeypatch, online):
    folder = offline_hub / f"models--{BIOMEDCLIP.replace('/', '--')}" / "snapshots" / PINNED[BIOMEDCLIP]
    shutil.copytree(bert, folder, ignore=shutil.ignore_patterns("vocab.txt"))
    download = huggingface_hub.snapshot_download

    def hub(name, local_files_only, **options):
        if online and not local_files_only:
            shutil.copy(bert / "vocab.txt", folder)
        return download(name, local_files_only=local_files_only, **options)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub)
    if online:
        np.testing.assert_array_equal(vectors("biomedclip"), vectors(bert))
    else:
        with pytest.raises(TextPriorError, match=r"has no tokenizer.*\n.*hf download"):
            vectors("biomedclip")


def test_each_cached_encoder_can_be_named_without_the_hub_or_its_files(offline_hub):
    first, later = (EncoderId("lab/tiny", digit * 40, "mean") for digit in "12")
    projected, gone = EncoderId("lab/tiny", "1" * 40, "cls"), EncoderId("/gone/bert", "sha256:" + "3" * 64, "mean")
    cached = [first, later, projected, gone]

    assert [choose_encoder(encoder.choice, cached) for encoder in cached] == cached
    assert choose_encoder("/gone/bert", cached) == gone == choose_encoder("", [gone])
    assert choose_encoder("lab/tiny:cls", [first, projected]) == projected
    assert choose_encoder(None, []) == choose_encoder("biomedclip", cached) == identify_encoder("biomedclip")
    with pytest.raises(TextPriorError, match="3 encoders that could be meant: lab/tiny@111111111111:mean, "):
        choose_encoder("lab/tiny", cached)


def test_loading_leaves_the_random_state_alone(bert):
    before = torch.get_rng_state()
    vectors(bert)
    assert torch.equal(torch.get_rng_state(), before)


def test_importing_the_library_does_not_import_torch():
    script = "import sys, text_priors; print({'torch', 'transformers', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
