"""The rows that a study can have, and the trainings behind them."""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

TRUE, NONE, SHUFFLED = "true", "none", "shuffled"  # the reports with which a model predicts


class Model(NamedTuple):
    trainer: str
    title: str
    takes_text: bool = False


def _umcf(variant: str, title: str) -> Model:
    return Model(f"nnUNetTrainerUMCF{variant}", title, takes_text=True)


MODELS = {
    "stock": Model("nnUNetTrainer_equalSteps", "Stock nnU-Net"),
    "UMCF_baseline": Model("nnUNetTrainerUMCF_baseline", "Baseline (our recipe, no fusion)"),
    "UMCF_headOnly": Model("nnUNetTrainerUMCF_headOnly", "Baseline with the head's loss"),
    "UMCF": _umcf("", "UMCF"),
    "UMCF-half": _umcf("", "UMCF at half the steps"),
    "UMCF_noV": _umcf("_noV", "UMCF without the visual stream"),
    "UMCF_noT": _umcf("_noT", "UMCF without the text stream"),
    "UMCF_noTS": _umcf("_noTS", "UMCF without the text-spatial stream"),
    "UMCF_noS": _umcf("_noS", "UMCF without the spatial stream"),
    "UMCF_noPFUG": _umcf("_noPFUG", "UMCF without uncertainty gating"),
    "UMCF_pairwise": _umcf("_pairwise", "UMCF with pairwise fusion"),
    "3DUNet": Model("nnUNetTrainer3DUNet", "3D U-Net"),
    "UMCF_3DUNet": _umcf("_3DUNet", "UMCF in the 3D U-Net"),
    "UNetPP": Model("nnUNetTrainerUNetPP", "UNet++"),
    "SwinUNETR": Model("nnUNetTrainerSwinUNETR", "SwinUNETR"),
    "UNETR": Model("nnUNetTrainerUNETR", "UNETR"),
    "ModaUNETRS": Model("nnUNetTrainerModaUNETRS", "ModaUNETR-S"),
    "ModaUNETRE": Model("nnUNetTrainerModaUNETRE", "ModaUNETR-E"),
}
ABLATIONS = ["UMCF_noV", "UMCF_noT", "UMCF_noTS", "UMCF_noS", "UMCF_noPFUG", "UMCF_pairwise"]
TRANSFORMERS, FROM_MONAI = ["UNETR", "ModaUNETRS", "ModaUNETRE"], ["UNetPP", "SwinUNETR"]
SETS = {
    "controls": ["stock", "UMCF_baseline", "UMCF_headOnly", "UMCF"],
    "umcf-paper": ["UMCF", *ABLATIONS, "UMCF_baseline", "3DUNet", "UMCF_3DUNet"],
    "mati-paper": [*FROM_MONAI, *TRANSFORMERS],
    "all": list(MODELS),
}
# The paper's transformer has 100 million parameters, and its schedule is made for 30,000 steps.
SMALL_TRANSFORMER = {
    "transformer_width": "96",
    "transformer_depth": "4",
    "transformer_heads": "4",
    "features": "8",
    "learning_rate": "0.002",
}


class Run(NamedTuple):
    """One training."""

    model: str
    change: str  # settings of its own, as KEY=VALUE KEY=VALUE
    seed: int
    fold: str

    @property
    def configuration(self) -> str:
        """The folds of one seed share it."""
        words = re.sub(r"[^A-Za-z0-9.]+", "-", self.change)[:40].strip("-")
        digest = hashlib.sha256(self.change.encode()).hexdigest()[:4]
        return "-".join([self.model, *([words, digest] if self.change else []), f"seed{self.seed}"])

    @property
    def name(self) -> str:
        return self.configuration if self.fold == "all" else f"{self.configuration}-fold{self.fold}"

    def settings(self, epochs: int, *, small_transformers: bool) -> dict[str, str]:
        """What sets it apart from the study's configuration, which trains for `epochs`."""
        own = {"seed": str(self.seed), "epochs": str(max(epochs // 2, 1) if self.model == "UMCF-half" else epochs)}
        if self.model in SETS["mati-paper"]:
            own["halving_epochs"] = str(max(epochs // (2 if small_transformers else 10), 1))
        if small_transformers and self.model in TRANSFORMERS:
            own |= SMALL_TRANSFORMER
        return own | dict(assignment.split("=", 1) for assignment in self.change.split())


def models_named(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(model for name in names for model in SETS.get(name, [name])))
