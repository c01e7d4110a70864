"""A frozen text encoder: phrases in, one vector each out (UMCF Eq. 2). The only module that imports torch."""

import json
import logging
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch import nn
from tqdm import tqdm

from text_priors.encoders import CLINICALBERT, EncoderId, encoder_folder
from text_priors.errors import TextPriorError

MAX_TOKENS = 256
_TOKENS_PER_BATCH = 1024
_PROBE = "the lesion in the left frontal lobe with edema necrosis and ring enhancement"

logger = logging.getLogger(__name__)


class TextEncoder:
    def __init__(self, encoder: EncoderId) -> None:
        self.id = encoder
        folder = encoder_folder(encoder)
        load = _load_open_clip if (folder / "open_clip_pytorch_model.bin").exists() else _load_transformers
        try:
            # Building layers draws random numbers, which would shift a seeded training run.
            with _quiet(), torch.random.fork_rng(devices=[]):
                self.model, self.projection = load(folder)
                self.tokenizer = _load_tokenizer(folder, encoder.name, self.model.config)
        except (OSError, ValueError, RuntimeError, KeyError, EOFError, pickle.PickleError, SafetensorError) as error:
            raise TextPriorError(f"Cannot load the encoder {encoder.name}: {error}") from error
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.model.eval().to(self.device)
        self.projection.to(self.device)

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width) in float32, neither centred nor normalised."""
        pieces = [self._word_pieces(text) for text in texts]
        vectors = None
        with (
            tqdm(total=len(texts), desc="Encoding", unit="phrase", delay=2, mininterval=1) as progress,
            torch.autocast(self.device.type, enabled=False),
        ):
            for batch in _equal_length_batches([len(ids) for ids, _ in pieces]):
                ids, is_word = (
                    torch.tensor([pieces[row][part] for row in batch], device=self.device) for part in (0, 1)
                )
                hidden = self.model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
                if self.id.pooling == "cls":
                    pooled = self.projection(hidden[:, 0])
                else:
                    pooled = (hidden * is_word[..., None]).sum(1) / is_word.sum(1, keepdim=True)
                if not pooled.isfinite().all():
                    raise TextPriorError(f"The encoder {self.id.name} gives NaN or infinity. Fetch its weights again.")
                if vectors is None:
                    vectors = np.empty((len(texts), pooled.shape[1]), np.float32)
                vectors[batch] = pooled.cpu().numpy()
                progress.update(len(batch))
        return np.empty((0, 0), np.float32) if vectors is None else vectors

    def _word_pieces(self, text: str) -> tuple[list[int], list[bool]]:
        """Token ids, and which of them are the phrase's own rather than [CLS] or [SEP]."""
        tokens = self.tokenizer(text, return_special_tokens_mask=True, split_special_tokens=True, verbose=False)
        ids, is_word = tokens["input_ids"], [not special for special in tokens["special_tokens_mask"]]
        limit = min(MAX_TOKENS, getattr(self.model.config, "max_position_embeddings", MAX_TOKENS))
        if len(ids) > limit or not any(is_word):
            raise TextPriorError(
                f"The phrase {text[:80]!r} has {len(ids)} tokens; {self.id.name} takes 3 to {limit}. Reword it."
            )
        if ids.count(self.tokenizer.unk_token_id) == sum(is_word):
            logger.warning("%s knows no word of the phrase %r.", self.id.name, text)
        return ids, is_word


def _equal_length_batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Batches of row numbers that need no padding, so that no arithmetic is wasted."""
    for length, group in groupby(sorted(range(len(lengths)), key=lengths.__getitem__), key=lengths.__getitem__):
        rows, size = list(group), _TOKENS_PER_BATCH // length
        yield from (rows[start : start + size] for start in range(0, len(rows), size))


def _load_transformers(folder: Path) -> tuple[Any, nn.Module]:
    model, loading = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, local_files_only=True, trust_remote_code=False
    )
    # transformers fills missing weights with random numbers. Only the pooler is never used.
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"{len(missing)} weights are missing, such as {missing[0]}. Check that config.json is theirs.")
    return model.get_encoder() if model.config.is_encoder_decoder else model, nn.Identity()


def _load_open_clip(folder: Path) -> tuple[Any, nn.Module]:
    """BiomedCLIP's text tower: a BERT without its pooler, and a two-layer projection for [CLS]."""
    state = torch.load(folder / "open_clip_pytorch_model.bin", map_location="cpu", weights_only=True, mmap=True)
    prefix = "text.transformer."
    weights = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    weights.pop("embeddings.position_ids", None)
    # Shapes do not show the number of heads. BiomedCLIP's BERT has the default configuration; others must bring theirs.
    named = json.loads((folder / "open_clip_config.json").read_bytes())["model_cfg"]["text_cfg"]["hf_model_name"]
    files = [file for file in (folder / "config.json", folder / named / "config.json") if file.is_file()]
    config = transformers.BertConfig.from_json_file(files[0]) if files else transformers.BertConfig()
    model = transformers.BertModel(config, add_pooling_layer=False)
    model.load_state_dict(weights)
    first, second = state["text.proj.0.weight"], state["text.proj.2.weight"]
    projection = nn.Sequential(
        nn.Linear(first.shape[1], len(first), bias=False), nn.GELU(), nn.Linear(len(first), len(second), bias=False)
    )
    projection.load_state_dict({"0.weight": first, "2.weight": second})
    return model, projection


def _load_tokenizer(folder: Path, name: str, config: Any) -> Any:
    def load(**options: bool) -> Any:
        return transformers.AutoTokenizer.from_pretrained(
            folder, config=config, local_files_only=True, trust_remote_code=False, **options
        )

    tokenizer = load()
    # BERT's tokenizer lower-cases unless told otherwise, and cased models such as Bio_ClinicalBERT do not tell it.
    settings = folder / "tokenizer_config.json"
    told = settings.exists() and "do_lower_case" in json.loads(settings.read_bytes())
    cased = any(word.isalpha() and word != word.lower() for word in tokenizer.get_vocab())
    if name == CLINICALBERT or (cased and not told and getattr(tokenizer, "do_lower_case", False)):
        tokenizer = load(do_lower_case=False)
    if set(tokenizer(_PROBE)["input_ids"]) <= set(tokenizer.all_special_ids):
        raise ValueError(f"its tokenizer turns every word into [UNK]. Put vocab.txt or tokenizer.json into {folder}.")
    if len(tokenizer) > config.vocab_size:
        raise ValueError(f"its vocabulary has {len(tokenizer)} entries, but its weights only {config.vocab_size}.")
    return tokenizer


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the load report: unused heads are normal, and missing weights are checked here."""
    level, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
        if bars:
            transformers.logging.enable_progress_bar()
