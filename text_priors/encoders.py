"""Which encoder is meant, and where its files are. Nothing here imports torch."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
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
_NEEDED = {
    "tokenizer": ("tokenizer.json", "vocab.*", "*.model"),
    "configuration": ("config.json", "open_clip_config.json"),
}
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
        return f"{self.name} ({self.short_revision}, {self.pooling} pooling)"

    @property
    def short_revision(self) -> str:
        return self.revision.removeprefix(_BY_CONTENT)[:12]

    @property
    def choice(self) -> str:
        """What names this encoder and no other, for `choose_encoder`."""
        return f"{self.name}@{self.short_revision}:{self.pooling}"

    def same_vectors_as(self, other: "EncoderId") -> bool:
        """A folder that was moved or copied is still the same encoder."""
        moved = self.revision.startswith(_BY_CONTENT)
        return (self.revision, self.pooling) == (other.revision, other.pooling) and (moved or self.name == other.name)


def identify_encoder(choice: str, pooling: str = "mean") -> EncoderId:
    """Pin down `biomedclip`, `clinicalbert`, a folder, or a hub id with an optional `@revision`."""
    name, revision = _name_and_revision(choice)
    if revision.startswith(_BY_CONTENT) or revision == PINNED.get(name):
        return EncoderId(name, revision, pooling)
    if name.startswith((".", "~")) or Path(name).is_absolute() or name.count("/") > 1:
        raise TextPriorError(f"The encoder {choice} is not a folder. Give the folder that holds the weights.")
    return EncoderId(name, _snapshot(name, revision or None).name, pooling)


def choose_encoder(
    choice: EncoderId | str | None, cached: Collection[EncoderId], pooling: str | None = None
) -> EncoderId:
    """The one encoder that is meant. One that is `cached` needs neither the hub nor its files.

    Args:
        choice: A model's encoder; or a name as `identify_encoder` takes it, which may end in `:mean` or `:cls`; or
            nothing, for the only cached one, or the default if none is cached.
    """
    if isinstance(choice, EncoderId):
        moved = [held for held in cached if held.same_vectors_as(choice) and not Path(choice.name).is_dir()]
        return moved[0] if moved else choice
    choice = choice or ""
    if choice.endswith(tuple(f":{each}" for each in POOLINGS)):
        choice, _, ending = choice.rpartition(":")
        pooling = pooling or ending
    meant = list(cached)
    if choice:
        name, revision = _name_and_revision(choice)
        if revision.startswith(_BY_CONTENT):
            meant = [replace(held, name=name) for held in cached if held.revision == revision]
        else:
            names = (name, str(Path(name).expanduser().resolve()))  # a folder need not be on this machine
            meant = [held for held in cached if held.name in names and held.short_revision.startswith(revision[:12])]
    meant = list(dict.fromkeys(replace(held, pooling=pooling or held.pooling) for held in meant))
    if len(meant) > 1:
        names_one = [
            held.name if [other.name for other in meant].count(held.name) == 1 else held.choice for held in meant
        ]
        raise TextPriorError(
            f"The cache holds {len(meant)} encoders that could be meant: {', '.join(names_one)}. Name one. For a "
            "training, that is `umcf configure DATASET CONFIGURATION --set encoder=NAME`."
        )
    return meant[0] if meant else identify_encoder(choice or DEFAULT_ENCODER, pooling or "mean")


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


def _name_and_revision(choice: str) -> tuple[str, str]:
    """The revision is empty where only the hub knows it."""
    name, _, revision = choice.partition("@")
    folder = Path(choice).expanduser().resolve()
    if name.lower() not in ALIASES and folder.is_dir():
        return str(folder), _content_digest(folder)
    name = ALIASES.get(name.lower(), name)
    return name, revision or PINNED.get(name, "")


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
    """The model's folder in the Hugging Face cache. The hub is asked only if that cache lacks some of it."""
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
                # Other programs fetch only what they use: open_clip leaves BiomedCLIP's weights without its tokenizer.
                lacking = [part for part, names in _NEEDED.items() if not any(any(folder.glob(n)) for n in names)]
                if not lacking:
                    return folder
                problem = f"its copy in {folder} has no {' and no '.join(lacking)}, and the hub gave none"
    command = f"hf download {name}" + (f" --revision {revision}" if revision else "")
    raise TextPriorError(
        f"Cannot get the encoder {name}: {problem}\n"
        f"On a machine that reaches huggingface.co, run `{command}`"
        f" and copy models--{name.replace('/', '--')} from its ~/.cache/huggingface/hub to the same place here. "
        "Or run `umcf priors` there and copy the two text_priors files that it writes."
    )
