"""The UMCF equations, one concept a file. Imports torch only."""

from nnunetv2_umcf.fusion.layer import STREAMS, UMCF, Fused, FusionOptions
from nnunetv2_umcf.fusion.semantic_tokens import TextPrior

__all__ = ["STREAMS", "UMCF", "Fused", "FusionOptions", "TextPrior"]
