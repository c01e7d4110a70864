"""Our hooks in stock nnU-Net: its predictor hands our networks to ours, and our errors end its commands plainly.

The stock predictor calls `network(image)` and knows no case. It imports the trainer before it predicts, though, and
importing our trainers installs this adapter.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any
from weakref import WeakSet

from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.run import run_training
from torch import nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.predictor import UmcfPredictor
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.model.device import keep_freed_memory
from nnunetv2_umcf.model.record import ModelFacts, is_ours
from nnunetv2_umcf.model.stock import Plan
from text_priors import TextPriorError

ROUTED = ("predict_from_files", "predict_from_files_sequential")
WITHOUT_A_CASE = ("predict_single_npy_array", "predict_from_list_of_npy_arrays", "predict_sliding_window_return_logits")
TRAINERS: WeakSet[Any] = WeakSet()  # ours, once they have a network


@cache
def install() -> None:
    for name in ROUTED:
        setattr(nnUNetPredictor, name, _routed(getattr(nnUNetPredictor, name), getattr(UmcfPredictor, name)))
    for name in WITHOUT_A_CASE:
        setattr(nnUNetPredictor, name, _refusing_text_models(getattr(nnUNetPredictor, name)))
    run_training.load_pretrained_weights = partial(_load_pretrained, run_training.load_pretrained_weights)
    if _is_command():  # the user's own scripts keep their tracebacks
        sys.excepthook = partial(_show_error, sys.excepthook)


def _is_command() -> bool:
    return Path(sys.argv[0]).name.startswith("nnUNetv2_")


def _load_pretrained(stock: Callable[..., None], network: nn.Module, fname: str, verbose: bool = False) -> None:
    """For -pretrained_weights. nnU-Net's function demands every weight of the network, and knows no fold."""
    trainer = next((trainer for trainer in TRAINERS if trainer.network is network), None)
    if trainer is None:
        stock(network, fname, verbose)
    else:
        trainer.start_from(Path(fname), as_stock=True)


def _show_error(stock: Callable[..., Any], kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    if isinstance(error, UmcfError | TextPriorError):
        print(f"{Path(sys.argv[0]).name}: {error}", file=sys.stderr)
    else:
        stock(kind, error, traceback)


def _routed(stock: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock)  # nnU-Net reads the signature back
    def method(self: nnUNetPredictor, *args: Any, **kwargs: Any) -> Any:
        if not is_ours(self.network):
            return stock(self, *args, **kwargs)
        found, known = (list(inspect.signature(function).parameters) for function in (stock, ours))
        if found != known:
            raise UmcfError(
                f"nnU-Net's {stock.__name__} takes {found}, but we know it with {known}, so reports might not reach "
                "the network. Install nnunetv2 2.8.1, or use `umcf predict`."
            )
        if _is_command():
            keep_freed_memory()
        return ours(UmcfPredictor(_engine_of(self)), *args, **kwargs)

    return method


def _engine_of(stock: nnUNetPredictor) -> Engine:
    plan = Plan(stock.plans_manager, stock.configuration_manager, stock.dataset_json)
    axes = (stock.allowed_mirroring_axes or ()) if stock.use_mirroring else ()
    window = SlidingWindow(
        plan.configuration.patch_size, stock.tile_step_size, axes, stock.use_gaussian, stock.allow_tqdm
    )
    folds, on_device = stock.list_of_parameters or (), stock.perform_everything_on_device
    own_tiles = (stock.tile_step_size, stock.use_gaussian) != (0.5, True)  # who sets these wants nnU-Net's scheme
    return Engine(
        stock.trainer_name, plan, stock.network, folds, stock.device, window, on_device, "exact" if own_tiles else None
    )


def _refusing_text_models(stock: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock)
    def method(self: nnUNetPredictor, *args: Any, **kwargs: Any) -> Any:
        if is_ours(self.network) and ModelFacts.read(self.configuration_manager.configuration).encoder:
            raise UmcfError(
                f"This model needs each case's report and geometry, which {stock.__name__} cannot pass on. Use "
                "nnunetv2_umcf.inference.predictor.load_predictor, whose predict_single_npy_array takes `report=`."
            )
        return stock(self, *args, **kwargs)

    return method
