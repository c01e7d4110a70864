"""Which encoder is meant, and where its files are. Nothing here imports torch."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from text_priors.errors import TextPriorError

POOLINGS = ("mean", "cls")
BIOMEDCLIP = "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224"
CLINICALBERT = "emilyalsentzer/Bio_ClinicalBERT"
ALIASES = {"biomedclip": BIOMEDCLIP, "clinicalbert": CLINICALBERT}
# BiomedCLIP's weights were replaced once under the same name.
PINNED = {BIOMEDCLIP: "9f341de24bfb00180f1b847274256e9b65a3a32e"}
DEFAULT_ENCODER = "biomedclip"

_BY_CONTENT = "sha256:"
_SETTINGS = ("*config.json", "tokenizer.json", "*tokens*.json", "vocab.*", "merges.txt", "*.model")
# In order of preference; only the first kind that a model has is fetched or hashed.
_WEIGHTS = ("open_clip_pytorch_model.bin", "model*.safetensors*", "pytorch_model*.bin*")


@dataclass(frozen=True)
class EncoderId:
    """Everything that decides a phrase's vector.

    Attributes:
        name: A hub id, or a folder's absolute path.
        revision: The hub commit, or "sha256:..." of a folder's weights, configuration and vocabulary.
        pooling: "mean" of the word pieces (UMCF Eq. 2), or "cls" (projected, for BiomedCLIP).
    """

    name: str
    revision: str
    pooling: str

    def __post_init__(self) -> None:
        if self.pooling not in POOLINGS:
            raise TextPriorError(f"Unknown pooling {self.pooling!r}. Choose from {', '.join(POOLINGS)}.")

    def __str__(self) -> str:
        return f"{self.name} ({self.revision.removeprefix(_BY_CONTENT)[:12]}, {self.pooling} pooling)"

    def same_vectors_as(self, other: "EncoderId") -> bool:
        """A folder that was moved or copied is still the same encoder."""
        moved = self.revision.startswith(_BY_CONTENT)
        return (self.revision, self.pooling) == (other.revision, other.pooling) and (moved or self.name == other.name)


def identify_encoder(choice: str, pooling: str = "mean", *, known: EncoderId | None = None) -> EncoderId:
    """Pin down `biomedclip`, `clinicalbert`, a folder, or a hub id with an optional `@revision`.

    If `known` is the model that `choice` names, its revision is kept, so that neither the hub nor the files are needed.
    """
    name, _, revision = choice.partition("@")
    folder = Path(choice).expanduser().resolve()
    if name.lower() not in ALIASES and folder.is_dir():
        return EncoderId(str(folder), _content_digest(folder), pooling)
    name = ALIASES.get(name.lower(), name)
    revision = revision or PINNED.get(name, "")
    if known and known.name in (name, str(folder)) and revision in ("", known.revision):
        return EncoderId(known.name, known.revision, pooling)
    if revision == PINNED.get(name):
        return EncoderId(name, revision, pooling)
    if choice.startswith((".", "~")) or Path(choice).is_absolute() or name.count("/") > 1:
        raise TextPriorError(f"The encoder {choice} is not a folder. Give the folder that holds the weights.")
    return EncoderId(name, _snapshot(name, revision or None).name, pooling)


def encoder_folder(encoder: EncoderId, *, fetch: bool = True) -> Path:
    """The folder with exactly this encoder's files, fetched if need be and allowed."""
    if not encoder.revision.startswith(_BY_CONTENT):
        return _snapshot(encoder.name, encoder.revision, fetch)
    folder = Path(encoder.name)
    if not folder.is_dir():
        raise TextPriorError(
            f"Some phrases are not in the cache, and the encoder folder {folder} is not here. Copy it here, or run "
            "`umcf priors` with --encoder set to a copy of it."
        )
    if _content_digest(folder) != encoder.revision:
        raise TextPriorError(
            f"The files in {folder} have changed, so it is no longer the encoder {encoder}. Restore them, or run "
            f"`umcf priors` with --encoder {folder} and train again."
        )
    return folder


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (list(folder.glob(pattern)) for pattern in _WEIGHTS)), [])


def _content_digest(folder: Path) -> str:
    weights = _weight_files(folder)
    if not weights:
        raise TextPriorError(f"The encoder folder {folder} holds no weights: expected one of {', '.join(_WEIGHTS)}.")
    digest = hashlib.sha256()
    settings = (file for pattern in _SETTINGS for file in folder.glob(pattern) if not file.name.startswith("."))
    for file in sorted({*weights, *settings}):
        with file.open("rb") as stream:
            digest.update(file.name.encode() + hashlib.file_digest(stream, "sha256").digest())
    return _BY_CONTENT + digest.hexdigest()


def _snapshot(name: str, revision: str | None, fetch: bool = True) -> Path:
    """The model's folder in the Hugging Face cache. The hub is asked only if that cache lacks the model."""
    from huggingface_hub import snapshot_download

    problem = "it has no PyTorch weights"
    for offline in (True, False) if fetch else (True,):
        for weights in _WEIGHTS:
            try:
                folder = Path(
                    snapshot_download(
                        name,
                        revision=revision,
                        allow_patterns=[*_SETTINGS, weights],
                        ignore_patterns=["*/*"],
                        local_files_only=offline,
                    )
                )
            except Exception as error:  # The hub client's errors share no narrower base.
                if offline:
                    continue
                problem = str(error).strip().partition("\n")[0]
                break
            if _weight_files(folder):
                return folder
    command = f"hf download {name}" + (f" --revision {revision}" if revision else "")
    raise TextPriorError(
        f"Cannot get the encoder {name}: {problem}\n"
        f"On a machine that reaches huggingface.co, run `{command}`"
        f" and copy models--{name.replace('/', '--')} from its ~/.cache/huggingface/hub to the same place here. "
        "Or run `umcf priors` there and copy the cache that it writes."
    )
