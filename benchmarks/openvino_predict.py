"""nnUNetv2_predict with its network on OpenVINO, in bfloat16 where the CPU has it: the fastest peer that we know.

    python -m benchmarks.openvino_predict ARGUMENTS_OF_NNUNETV2_PREDICT

It needs `pip install openvino`, and takes one fold. The first run converts the network, and later ones load it.
"""

import sys
from pathlib import Path

import torch
from nnunetv2.inference import predict_from_raw_data as stock
from torch import Tensor, nn


class OnOpenVino(nn.Module):
    def __init__(self, network: nn.Module, example: Tensor, converted: Path) -> None:
        super().__init__()
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it reports to nobody
        import openvino

        if not converted.exists():
            model = openvino.convert_model(torch.export.export(network.eval(), (example,)), input=example.shape)
            openvino.save_model(model, converted, compress_to_fp16=False)
        options = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "PERFORMANCE_HINT": "LATENCY"}
        self.compiled = openvino.Core().compile_model(converted, "CPU", options)

    def forward(self, tile: Tensor) -> Tensor:
        return torch.from_numpy(self.compiled(tile.contiguous().numpy())[0])

    def load_state_dict(self, *_: object, **__: object) -> None:  # type: ignore[override]
        """The fold's weights are in the converted network."""


class Predictor(stock.nnUNetPredictor):
    def initialize_from_trained_model_folder(self, folder: str, folds: list, *args: str, **kwargs: str) -> None:
        super().initialize_from_trained_model_folder(folder, folds, *args, **kwargs)
        (fold,) = folds
        example = torch.zeros(1, len(self.dataset_json["channel_names"]), *self.configuration_manager.patch_size)
        self.network: nn.Module = OnOpenVino(self.network, example, Path(folder, f"openvino_{fold}.xml"))


if __name__ == "__main__":
    stock.nnUNetPredictor = Predictor
    stock.predict_entry_point()
