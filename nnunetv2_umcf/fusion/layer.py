"""The UMCF layer: builds the field and its tokens, and iterates Eq. 8 to 15."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nnunetv2_umcf.fusion.gating import GATES, stream_uncertainties
from nnunetv2_umcf.fusion.messages import attend, medical_bias, modulate_channels, semantic_logits
from nnunetv2_umcf.fusion.position import POSITION_FEATURES, position_features, voxel_positions
from nnunetv2_umcf.fusion.semantic_tokens import SemanticTokens, TextPrior
from nnunetv2_umcf.fusion.spatial_tokens import SpatialTokens, hierarchical_features
from nnunetv2_umcf.fusion.sphere import prototype, unit
from nnunetv2_umcf.fusion.topology import nesting_violation, roughness, topological_features
from nnunetv2_umcf.fusion.visual_tokens import visual_tokens

STREAMS = ("V", "T", "S", "TS")


@dataclass(frozen=True)
class FusionOptions:
    width: int = 256  # d
    tau: float = 0.1
    lambda_: float = 0.5
    iterations: int = 3
    streams: tuple[str, ...] = STREAMS
    gate: str = "uncertainty"  # a key of GATES


class Fused(NamedTuple):
    """The layer's result. All but the first two come from the last iteration."""

    features: Tensor  # like the input
    head_logits: Tensor  # (batch, iterations + 1, regions, *grid): supervise these
    semantic_logits: Tensor  # (batch, *grid): supervise these with where any region is
    gate_weights: Tensor  # (batch, streams, *grid)
    phrase_attention: Tensor  # (batch, phrases + generic phrases, *grid)

    @property
    def semantic_field(self) -> Tensor:
        """φ_T of Eq. 8."""
        return self.semantic_logits.sigmoid()


class UMCF(nn.Module):
    """Unified Multimodal Coherent Field: fuses a feature map with a report and with its own coarse segmentation.

    Args:
        channels: of the feature map, in and out.
        regions: how many regions the head segments.
        text_width: of the phrase vectors.
        generic_phrases: the length of the generic prior, which `semantic_tokens.remember` fills.
        nesting: (inner, outer) indices of regions that lie one inside the other.
    """

    def __init__(
        self,
        channels: int,
        regions: int,
        text_width: int,
        generic_phrases: int,
        nesting: Sequence[Sequence[int]] = (),
        options: FusionOptions = FusionOptions(),  # noqa: B008 (frozen)
    ) -> None:
        super().__init__()
        self.options = options
        self.nesting = tuple(tuple(pair) for pair in nesting)
        # On (batch, voxels, channels), a linear map is the paper's 1×1×1 convolution.
        self.project_in = nn.Linear(channels, options.width)
        self.position_code = nn.Linear(POSITION_FEATURES, options.width, bias=False)
        self.semantic_tokens = SemanticTokens(text_width, generic_phrases, options.width)
        self.spatial_tokens = SpatialTokens(options.width)
        self.head = nn.Linear(options.width, regions)
        self.project_out = nn.Linear(options.width, channels, bias=False)

    def forward(self, features: Tensor, prior: TextPrior, frame: Tensor) -> Fused:
        """Fuse `features` (batch, channels, *grid); `frame` (batch, 4, 4) takes its voxels to patient coordinates."""
        # The layer is tiny beside the U-Net, and its moments and sharp softmaxes need the precision.
        with torch.autocast(features.device.type, enabled=False):
            return self._fuse(features, prior, frame.float())

    def _fuse(self, features: Tensor, prior: TextPrior, frame: Tensor) -> Fused:
        options, grid, dtype = self.options, list(features.shape[2:]), self.head.weight.dtype
        positions, steps = voxel_positions(frame, grid), frame[:, :3, :3].norm(dim=1)
        to_unit_variance = math.sqrt(options.width)  # what the default initialisation of a linear map expects

        projected = self.project_in(features.flatten(2).mT.to(dtype))
        projected = projected + self.position_code(position_features(positions).to(dtype))
        field, visual = unit(projected), visual_tokens(projected, grid)
        text, text_mask = self.semantic_tokens(prior)
        text_prototype = prototype(text)
        unused_phrases = torch.where(text_mask, 0.0, -torch.inf).to(dtype)[:, None]

        def on_grid(values: Tensor) -> Tensor:
            return values.mT.unflatten(2, grid)

        head_logits = [on_grid(self.head(field * to_unit_variance))]
        for _ in range(options.iterations):
            # The head learns from its own loss. Eigenvalues and distances have no usable gradient.
            probabilities = head_logits[-1].detach().float().sigmoid()
            jump, residual = roughness(probabilities)
            spatial = self.spatial_tokens(
                hierarchical_features(probabilities, positions, steps).to(dtype),
                topological_features(probabilities, jump, residual).to(dtype),
            )
            agreement = semantic_logits(field, text_prototype, options.tau)
            semantic = agreement.sigmoid()
            bias = medical_bias(semantic, nesting_violation(probabilities, self.nesting), jump.mean(1), grid)
            text_message, phrase_attention = attend(field, text, options.tau, unused_phrases)
            messages = {
                "V": attend(field, visual, options.tau, bias.to(dtype))[0],
                "T": text_message,
                "S": attend(field, spatial, options.tau)[0],
                "TS": modulate_channels(field, text_prototype, prototype(spatial)),
            }
            uncertainty = stream_uncertainties(probabilities.flatten(2), semantic.float(), residual)
            weights = GATES[options.gate](torch.stack([uncertainty[name] for name in options.streams], -1)).to(dtype)
            consensus = (weights[..., None] * torch.stack([messages[name] for name in options.streams], 2)).sum(2)
            field = unit(torch.lerp(field, consensus, options.lambda_))  # Eq. 15
            head_logits.append(on_grid(self.head(field * to_unit_variance)))

        return Fused(
            features + on_grid(self.project_out(field * to_unit_variance)).to(features.dtype),
            torch.stack(head_logits, dim=1),
            agreement.unflatten(1, grid),
            on_grid(weights),
            on_grid(phrase_attention),
        )
