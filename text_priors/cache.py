"""The cache file: one tensor a case, and a JSON index in the safetensors header."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from text_priors.atomic import atomic_path
from text_priors.encoders import EncoderId
from text_priors.errors import TextPriorError
from text_priors.phrases import Phrase

CACHE_NAME = "text_priors.safetensors"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Prior:
    """Phrases and their vectors: (phrases, width) in float32, neither centred nor normalised."""

    phrases: tuple[Phrase, ...]
    vectors: np.ndarray


@dataclass(frozen=True)
class Index:
    """All that a cache says besides its vectors. Two caches with equal indexes hold the same vectors.

    Attributes:
        digests: Per case, the hash of its report and of the rules that made its phrases.
        reports, vocabulary: The files that the user chose, if any; relative where they lie under the cache's folder.
    """

    encoder: EncoderId
    phrases: dict[str, tuple[Phrase, ...]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    generic: tuple[Phrase, ...] = ()
    reports: str | None = None
    vocabulary: str | None = None


@dataclass(frozen=True)
class Cache:
    index: Index
    cases: dict[str, Prior]
    generic: Prior | None


def read_cache(path: Path) -> Cache | None:
    if not path.exists():
        return None
    try:
        with safe_open(path, "np") as file:
            stored = json.loads(file.metadata()["text_priors"])
            if stored["version"] != FORMAT_VERSION:
                raise ValueError(f"its format is version {stored['version']}, and this program reads {FORMAT_VERSION}")

            def prior(key: str, rows: list[list[str]]) -> Prior:
                vectors = file.get_tensor(key)
                if vectors.ndim != 2 or len(vectors) != len(rows) or not np.isfinite(vectors).all():
                    raise ValueError(f"the vectors of {key} are damaged")
                return Prior(tuple(Phrase(*row) for row in rows), vectors)

            cases = {case: prior(f"case/{case}", rows) for case, rows in stored["phrases"].items()}
            generic = prior("generic", stored["generic"]) if stored["generic"] else None
        index = Index(
            EncoderId(**stored["encoder"]),
            {case: found.phrases for case, found in cases.items()},
            stored["digests"],
            generic.phrases if generic else (),
            stored["reports"],
            stored["vocabulary"],
        )
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise TextPriorError(
            f"Cannot read the cache {path}: {error}. Delete it and run `umcf priors` again."
        ) from error
    return Cache(index, cases, generic)


def write_cache(path: Path, cache: Cache) -> None:
    def rows(phrases: tuple[Phrase, ...]) -> list[tuple[str, str, str | None]]:
        return [(phrase.text, phrase.status, phrase.side) for phrase in phrases]

    index = cache.index
    stored = vars(index) | {
        "version": FORMAT_VERSION,
        "encoder": asdict(index.encoder),
        "phrases": {case: rows(phrases) for case, phrases in index.phrases.items()},
        "generic": rows(index.generic),
    }
    tensors = {f"case/{case}": prior.vectors for case, prior in cache.cases.items()}
    tensors |= {"generic": cache.generic.vectors} if cache.generic else {}
    with atomic_path(path) as draft:
        # safetensors makes its files private, but others who train on this dataset must read the cache.
        usual = draft.with_name("usual")
        usual.touch()
        try:
            save_file(tensors, draft, {"text_priors": json.dumps(stored, sort_keys=True)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        shutil.copymode(usual, draft)
