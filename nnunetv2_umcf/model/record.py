"""What a trained model says about itself, in its plans and in each of its checkpoints.

All folds share one plans.json, which each overwrites. So the record also travels in the state dict's metadata, and
whoever loads weights into one of our networks, the stock predictor too, has the two compared.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.model.settings import MODEL_KEY, OF_PREDICTION, PREFIX, Settings
from nnunetv2_umcf.networks.context import ignore_context
from text_priors import EncoderId

FORMAT = 3
# The settings that each earlier format lacked, with the values that its models were trained with.
_FIXED_IN_FORMAT_2 = {
    "optimizer": "adamw",
    "deep_supervision": True,
    "foreground_share": 0.33,
    "random_foreground": False,
    "mirror": True,
    "field_weight": 0.0,
    "cpu_bfloat16": False,
}
_FIXED = {
    1: {**_FIXED_IN_FORMAT_2, "adam_beta2": 0.999, "coarse_weight": 0.5, "batch_dice": "plans"},
    2: _FIXED_IN_FORMAT_2,
}
_FREE_TO_CHANGE = [PREFIX + name for name in (*OF_PREDICTION, "encoder")]  # the facts hold the encoder itself
RECORD_NAME = "umcf_record"
# The keys of a stock configuration that weights depend on, or that a continued run must keep.
STOCK_KEYS = ("patch_size", "spacing", "batch_size", "normalization_schemes", "use_mask_for_norm", "architecture")


@dataclass(frozen=True)
class ModelFacts:
    """What the trainer found in the dataset. `build_network_architecture` sees only the plans, so they hold it."""

    orientation: str  # of the training images' x, y and z axes, such as "RAS"
    regions: int
    nesting: list[list[int]]  # (inner, outer) regions
    encoder: dict[str, str] | None = None  # the fields of an EncoderId; None for a model without text
    text_width: int = 0
    generic_phrases: int = 0
    design: dict[str, str | None] | None = None  # the fields of a Design; None if only its trainer can build it
    replaced: dict[str, str] = field(default_factory=dict)  # what a subclass's hooks gave in place of ours
    scans: dict[str, Any] | None = None  # a Profile of the training scans
    frame_on_body: bool = False  # whether the patient frame is centred on the body, not on the non-zero voxels
    format: int = FORMAT

    @property
    def encoder_id(self) -> EncoderId | None:
        return EncoderId(**self.encoder) if self.encoder else None

    @classmethod
    def read(cls, configuration: Mapping[str, Any]) -> "ModelFacts":
        if MODEL_KEY not in configuration:
            raise UmcfError("These plans were not written by a training. Use the plans.json in the model's folder.")
        stored = configuration[MODEL_KEY]
        if stored["format"] not in range(1, FORMAT + 1):
            raise UmcfError(
                f"The model has format version {stored['format']}, but this release reads up to {FORMAT}. "
                "Upgrade nnunetv2-umcf."
            )
        return cls(**{**stored, "format": FORMAT})


def record_of(configuration: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in configuration.items() if key.startswith(PREFIX) or key in STOCK_KEYS}


def recorded_settings(record: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Settings:
    """The settings that a model was trained with, whatever today's defaults are. `defaults` fill the unused ones."""
    used = {key: value for key, value in record.items() if value is not None}
    return Settings.read(used, {**(defaults or {}), **_FIXED.get(record[MODEL_KEY]["format"], {})})


def facts_of(weights: Mapping[str, Tensor]) -> ModelFacts | None:
    """None for the weights of a stock network."""
    record = getattr(weights, "_metadata", {}).get("", {}).get(RECORD_NAME)
    return ModelFacts.read(record) if record else None


def require_same(stored: Mapping[str, Any], wanted: Mapping[str, Any], what: str) -> None:
    """Refuse two records that differ, showing both values."""
    before, now = _comparable(stored), _comparable(wanted)
    if before["encoder"] and now["encoder"] and before["encoder"].same_vectors_as(now["encoder"]):
        del now["encoder"]  # the same encoder, perhaps in another folder
    if not (before["design"] and now["design"]):
        del now["design"]
    changes = [f"  {key}: {before.get(key)!r}, not {now[key]!r}" for key in now if before.get(key) != now[key]]
    if changes:
        remedy = "Restore those settings, or train under a new configuration name (umcf configure)."
        raise UmcfError("\n".join([f"{what} was trained with other settings than are now given:", *changes, remedy]))


def _comparable(record: Mapping[str, Any]) -> dict[str, Any]:
    facts, stock = ModelFacts.read(record), {key: record.get(key) for key in STOCK_KEYS}
    settings = {key: value for key, value in recorded_settings(record).as_keys().items() if key not in _FREE_TO_CHANGE}
    return {**asdict(facts), "scans": None, "encoder": facts.encoder_id, **settings, **stock}


def attach_record(network: nn.Module, configuration: Mapping[str, Any]) -> None:
    """Mark a network as ours. Its state dict then carries the record, and it refuses weights with another."""
    if not is_ours(network):
        network.register_state_dict_post_hook(_write_record)
        network.register_load_state_dict_pre_hook(_check_record)
        if ModelFacts.read(configuration).encoder is None:
            ignore_context(network)
    setattr(network, RECORD_NAME, record_of(configuration))


def _write_record(network: nn.Module, _weights: Any, _prefix: str, metadata: dict[str, Any]) -> None:
    metadata[RECORD_NAME] = getattr(network, RECORD_NAME)


def _check_record(network: nn.Module, _weights: Any, _prefix: str, metadata: dict[str, Any], *_: Any) -> None:
    if RECORD_NAME in metadata:
        require_same(metadata[RECORD_NAME], getattr(network, RECORD_NAME), "This checkpoint")


def unwrap(network: nn.Module) -> Any:
    """The network inside DistributedDataParallel and torch.compile."""
    if isinstance(network, nn.parallel.DistributedDataParallel):
        network = network.module
    return getattr(network, "_orig_mod", network)


def is_ours(network: nn.Module | None) -> bool:
    return network is not None and hasattr(unwrap(network), RECORD_NAME)
