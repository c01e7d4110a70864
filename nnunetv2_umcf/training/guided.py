"""The trainer that gives each sample its case's report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from nnunetv2_umcf.files.datasets import has_raw_data
from nnunetv2_umcf.fusion import STREAMS, UMCF, FusionOptions, TextPrior
from nnunetv2_umcf.inference.folders import note_reports
from nnunetv2_umcf.inference.model_record import ModelFacts, unwrap
from nnunetv2_umcf.inference.text import stack_priors
from nnunetv2_umcf.networks.umcf_unet import UmcfUNet
from nnunetv2_umcf.settings import Settings
from nnunetv2_umcf.training.trainer import Trainer
from text_priors import CACHE_NAME, Prior, load_priors


class GuidedTrainer(Trainer):
    without_stream: ClassVar[str | None] = None
    gate: ClassVar[str] = "uncertainty"
    priors: dict[str, Prior]

    @classmethod
    def extend(cls, backbone: Any, settings: Settings, facts: ModelFacts) -> nn.Module:
        streams = tuple(stream for stream in STREAMS if stream != cls.without_stream)
        options = FusionOptions(
            settings.d, settings.tau, settings.lambda_, settings.fusion_iterations, streams, cls.gate
        )
        channels = backbone.encoder.output_channels[-1]
        fusion = UMCF(channels, facts.regions, facts.text_width, facts.generic_phrases, facts.nesting, options)
        return UmcfUNet(backbone, fusion)

    def find_facts(self) -> ModelFacts:
        reports = self.dataset.raw / "imagesTr" if has_raw_data() else None
        found = load_priors(self.dataset.preprocessed / CACHE_NAME, self.case_ids, reports, with_generic=True)
        assert found.generic is not None
        self.priors, self._generic = found.cases, found.generic
        # One length for every batch, so that torch.compile builds one graph.
        length = max((len(prior.phrases) for prior in found.cases.values()), default=1)
        self.text = partial(_look_up, found.cases, found.width, length)
        text = {"text_width": found.width, "generic_phrases": len(found.generic.phrases)}
        return replace(super().find_facts(), encoder=asdict(found.encoder), **text)  # type: ignore[arg-type]

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.step == 0:
            known = [self._generic, *filter(None, map(self.priors.get, self.training_cases.identifiers))]
            mean = torch.from_numpy(np.concatenate([prior.vectors for prior in known]).mean(0))
            network: Any = unwrap(self.network)
            network.fusion.semantic_tokens.remember(stack_priors([self._generic], len(mean)), mean)
        if self.local_rank == 0:
            had_report = {case_id: case_id in self.priors for case_id in self.case_ids}
            self.print_to_log_file(note_reports(Path(self.output_folder), had_report))

    def _save_debug_information(self) -> None:
        """nnU-Net writes every attribute to debug.json, which goes into exported models. Reports must not."""
        private = {name: self.__dict__.pop(name) for name in ("priors", "text", "_generic")}
        try:
            super()._save_debug_information()
        finally:
            self.__dict__.update(private)


def _look_up(priors: Mapping[str, Prior], width: int, length: int, keys: Sequence[str | None]) -> TextPrior:
    return stack_priors([priors.get(key) if key else None for key in keys], width, length)
