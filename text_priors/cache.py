"""The cache: (encoder, phrase) to vector. One tensor an encoder, and its phrases in the safetensors header."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from text_priors.access import guarded_path
from text_priors.encoders import EncoderId
from text_priors.errors import TextPriorError
from text_priors.phrases import Phrase

CACHE_NAME = "text_priors.safetensors"
FORMAT_VERSION = 2

Vectors = dict[str, np.ndarray]  # by a phrase's text
Cache = dict[EncoderId, Vectors]


@dataclass(frozen=True, eq=False)
class Prior:
    """Phrases and their vectors: (phrases, width) in float32, neither centred nor normalised."""

    phrases: tuple[Phrase, ...]
    vectors: np.ndarray


@dataclass(frozen=True)
class Format1:
    """A file of format 1 is one encoder's cache and a snapshot at once. `source` is the user's folder or table."""

    encoder: EncoderId
    cases: dict[str, Prior]
    generic: Prior | None
    source: str | None


def read_cache(path: Path) -> Cache:
    if old := read_format_1(path):
        priors = filter(None, (*old.cases.values(), old.generic))
        return {old.encoder: {p.text: v for prior in priors for p, v in zip(prior.phrases, prior.vectors, strict=True)}}
    if not path.exists():
        return {}
    with _opened(path) as (file, header):
        return {
            EncoderId(**part["encoder"]): dict(zip(part["texts"], _rows(file, key, part["texts"]), strict=True))
            for key, part in header["encoders"].items()
        }


def read_format_1(path: Path) -> Format1 | None:
    if not path.exists():
        return None
    with _opened(path) as (file, header):
        if header["version"] != 1:
            return None

        def prior(key: str, rows: list[list[str]]) -> Prior:
            return Prior(tuple(Phrase(*row) for row in rows), _rows(file, key, rows))

        cases = {case: prior(f"case/{case}", rows) for case, rows in header["phrases"].items()}
        generic = prior("generic", header["generic"]) if header["generic"] else None
        return Format1(EncoderId(**header["encoder"]), cases, generic, header["reports"])


def write_cache(path: Path, cache: Cache, sources: Iterable[Path]) -> None:
    """`sources` are the files that the phrases came from."""
    parts = {str(number): part for number, part in enumerate(cache.items()) if part[1]}
    encoders = {key: {"encoder": asdict(encoder), "texts": list(vectors)} for key, (encoder, vectors) in parts.items()}
    tensors = {key: np.stack(list(vectors.values())) for key, (_, vectors) in parts.items()}
    header = json.dumps({"version": FORMAT_VERSION, "encoders": encoders})
    with guarded_path(path, sources) as draft:
        draft.write_bytes(save(tensors, {"text_priors": header}))


def cached_vectors(cache: Cache, encoder: EncoderId) -> Vectors:
    return next((vectors for held, vectors in cache.items() if held.same_vectors_as(encoder)), {})


def with_missing(known: Mapping[str, np.ndarray], texts: Collection[str], encoder: EncoderId) -> Vectors:
    """`known` and the rest of `texts`. The encoder is loaded only if there is a rest."""
    missing = sorted(set(texts) - known.keys())
    if not missing:
        return dict(known)
    from text_priors.model import TextEncoder

    return {**known, **dict(zip(missing, TextEncoder(encoder).encode(missing), strict=True))}


@contextmanager
def _opened(path: Path) -> Iterator[tuple[safe_open, dict]]:
    try:
        # safetensors would call a file that may not be read missing.
        with path.open("rb"), safe_open(path, "np") as file:
            header = json.loads(file.metadata()["text_priors"])
            if header["version"] not in (1, FORMAT_VERSION):
                raise ValueError(f"its format is version {header['version']}, and this program reads {FORMAT_VERSION}")
            yield file, header
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise TextPriorError(
            f"Cannot read the cache {path}: {error}. Delete it and run `umcf priors` again."
        ) from error


def _rows(file: safe_open, key: str, phrases: Collection[object]) -> np.ndarray:
    vectors = file.get_tensor(key)
    if vectors.ndim != 2 or len(vectors) != len(phrases) or not np.isfinite(vectors).all():
        raise ValueError("its vectors are damaged")
    return vectors
