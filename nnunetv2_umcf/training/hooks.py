"""Which of nnU-Net's hooks a subclass overrides, and those that cannot work."""

from nnunetv2_umcf.errors import UmcfError

_TRANSFORMS = (
    "nnU-Net's transforms run on the CPU and would lose the patient frame. Override augment_intensities(image, rng) "
    "for intensities, and configure_rotation_dummyDA_mirroring_and_inital_patch_size for rotation and flips."
)
REFUSED = {
    "get_training_transforms": _TRANSFORMS,
    "get_validation_transforms": "Validation patches are not transformed. Override validation_step to change them.",
    "plot_network_architecture": "No network is plotted. Do it in on_train_start.",
}


def overridden_hooks(subclass: type, ours: type) -> set[str]:
    """Refuses what would otherwise be passed over."""
    (stock,) = ours.__bases__
    order = subclass.__mro__
    if behind := order[order.index(ours) + 1 : order.index(stock)]:
        raise UmcfError(
            f"{subclass.__name__} names {behind[0].__name__} after our trainer, whose hooks would hide that one's. "
            f"Name {behind[0].__name__} first among its bases."
        )
    names = {name for base in order[: order.index(ours)] for name in vars(base) if callable(getattr(ours, name, None))}
    for name in sorted(names & REFUSED.keys()):
        raise UmcfError(f"{subclass.__name__} overrides {name}, which our trainers never call. {REFUSED[name]}")
    return names


def name_of_loss(loss: object) -> str:
    """With the loss inside it, for one such as nnU-Net's DeepSupervisionWrapper."""
    loss = getattr(loss, "_torchdynamo_orig_callable", getattr(loss, "_orig_mod", loss))
    inner = f"({name_of_loss(loss.loss)})" if hasattr(loss, "loss") else ""
    return getattr(loss, "__name__", type(loss).__name__) + inner
