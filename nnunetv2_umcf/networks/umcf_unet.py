"""A U-Net with UMCF at its bottleneck, and the control that has only the bottleneck head.

Both take over the `encoder` and `decoder` of any U-Net, so that its checkpoints keep their keys. In training mode they
return the decoder's output together with the head's logits; in eval mode, the decoder's output alone.
"""

from typing import Any, NamedTuple

from torch import Tensor, nn

from nnunetv2_umcf.fusion import UMCF, Fused, TextPrior
from nnunetv2_umcf.fusion.position import coarsen_frame


class WithHead(NamedTuple):
    logits: Tensor | list[Tensor]  # a list under deep supervision
    head_logits: Tensor  # (batch, predictions, regions, *bottleneck grid)
    semantic_logits: Tensor | None = None  # (batch, *bottleneck grid)


class UmcfUNet(nn.Module):
    def __init__(self, unet: Any, fusion: UMCF) -> None:
        super().__init__()
        self.encoder, self.decoder, self.fusion = unet.encoder, unet.decoder, fusion

    def forward(self, image: Tensor, prior: TextPrior, frame: Tensor) -> Tensor | list[Tensor] | WithHead:
        """Segment `image`; `frame` (batch, 4, 4) takes its voxels to patient coordinates."""
        logits, fused = self.segment(image, prior, frame)
        return WithHead(logits, fused.head_logits, fused.semantic_logits) if self.training else logits

    def segment(self, image: Tensor, prior: TextPrior, frame: Tensor) -> tuple[Tensor | list[Tensor], Fused]:
        """The decoder's output, and all that the fusion gave."""
        *skips, bottleneck = self.encoder(image)
        fused = self.fusion(bottleneck, prior, coarsen_frame(frame, image.shape[2:], bottleneck.shape[2:]))
        return self.decoder([*skips, fused.features]), fused


class HeadOnlyUNet(nn.Module):
    def __init__(self, unet: Any, regions: int) -> None:
        super().__init__()
        self.encoder, self.decoder = unet.encoder, unet.decoder
        self.head = nn.Conv3d(unet.encoder.output_channels[-1], regions, kernel_size=1)

    def forward(self, image: Tensor) -> Tensor | list[Tensor] | WithHead:
        skips = self.encoder(image)
        if not self.training:
            return self.decoder(skips)
        head_logits = self.head(skips[-1])[:, None]
        return WithHead(self.decoder(skips), head_logits)
