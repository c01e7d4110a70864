"""Training, and timing it, as nnUNetv2_train does, but without the final validation. Call through Workspace.apart."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint

from benchmarks.workspace import STOCK
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from nnunetv2_umcf.model.device import limit_torch_threads
from nnunetv2_umcf.model.record import unwrap


def _trainer(number: int, configuration: str, name: str, device: str, fold: int | str = "all") -> Any:
    """On a CPU both sides load their data between steps; a GPU gets four workers."""
    os.environ.setdefault("nnUNet_n_proc_DA", "0" if device == "cpu" else "4")
    limit_torch_threads()
    torch.backends.cudnn.benchmark = True
    return get_trainer_from_args(str(number), configuration, fold, name, "nnUNetPlans", True, torch.device(device))


def train(number: int, configuration: str, name: str, device: str, fold: int | str = "all") -> None:
    trainer = _trainer(number, configuration, name, device, fold)
    if not Path(trainer.output_folder, "checkpoint_final.pth").exists():
        maybe_load_checkpoint(trainer, continue_training=True, validation_only=False)
        trainer.run_training()


def save_untrained(number: int, configuration: str, name: str, weights: Path | None) -> None:
    """Write fold 0 of a model. Stock takes `weights`; ours take theirs from the configuration's warm_start."""
    trainer = _trainer(number, configuration, name, "cpu", 0)
    trainer.on_train_start()
    if name == STOCK and weights:
        trainer.network.load_state_dict(dict(read_checkpoint(weights)["network_weights"]))
    trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")


def _batches(trainer: Any, count: int) -> Iterator[Any]:
    trainer.on_train_start()
    return trainer.dataloader_train if type(trainer).__name__ == STOCK else trainer.batches(True, range(count))


def _mean_seconds(work: Callable[[], Any], warm_up: int, count: int, clock: Callable[[], float]) -> float:
    def settled() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return clock()

    for _ in range(warm_up):
        work()
    start = settled()
    for _ in range(count):
        work()
    return (settled() - start) / count


def step_seconds(number: int, configuration: str, name: str, device: str, warm_up: int, count: int) -> float:
    """Wall time of a training step, with its loading, augmentation, loss and optimiser."""
    trainer = _trainer(number, configuration, name, device)
    batches = _batches(trainer, warm_up + count)
    return _mean_seconds(lambda: trainer.train_step(next(batches)), warm_up, count, time.perf_counter)


def fusion_seconds(number: int, configuration: str, device: str) -> float:
    """All that UMCF adds to a step: the layer and its head's loss, forward and backward."""
    trainer = _trainer(number, configuration, "nnUNetTrainerUMCF", device)
    batch, network = next(_batches(trainer, 1)), unwrap(trainer.network)
    with torch.no_grad():
        bottleneck = network.encoder(batch["data"])[-1].requires_grad_()
    fuse, (prior, frame) = torch.compile(network.fusion) if device == "cuda" else network.fusion, batch["context"]

    def work() -> None:
        fused = fuse(bottleneck, prior, frame)
        (
            fused.features.mean() + trainer.head_loss(fused.head_logits, fused.semantic_logits, batch["target"])
        ).backward()

    return _mean_seconds(work, 3, 10, time.perf_counter)


def loading_seconds(number: int, configuration: str, name: str, count: int) -> float:
    """CPU-seconds on one thread to read and augment a batch, and to make its targets."""
    os.environ["nnUNet_n_proc_DA"] = "0"
    trainer = _trainer(number, configuration, name, "cpu")
    torch.set_num_threads(1)
    batches = _batches(trainer, 3 + count)
    return _mean_seconds(lambda: next(batches), 3, count, time.process_time)
