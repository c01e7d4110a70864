"""One optimiser step, which is skipped on every device if its loss or its gradient is not finite."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError

GRADIENT_NORM_LIMIT = 12  # as in nnU-Net
MOST_SKIPS_IN_A_ROW = 25  # more than a gradient scaler needs to come down from its first scale to 1


class Diverged(UmcfError):
    def __init__(self, finding: str) -> None:
        super().__init__(
            f"{finding} Training has stopped, and its checkpoints hold sound weights. Look for extreme intensities in "
            "the images, or train anew with a lower rate: umcf configure N NAME --set learning_rate=..."
        )


class Descent:
    def __init__(self, network: nn.Module) -> None:
        self.weights = list(network.parameters())
        self.statistics = [buffer for name, buffer in network.named_buffers() if ".running_" in name]

    def __call__(
        self, compute_loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer, scaler: torch.GradScaler | None
    ) -> tuple[Tensor, Tensor]:
        """Return the loss, and whether the step was skipped."""
        statistics = [buffer.clone() for buffer in self.statistics]
        optimizer.zero_grad()
        loss = compute_loss()
        # 0 × inf is NaN. So a loss that is not finite shows in the gradient, which all ranks share.
        objective = loss * (1 + 0 * loss.detach())
        (scaler.scale(objective) if scaler else objective).backward()
        if scaler:
            scaler.unscale_(optimizer)
            scaler.update()
        skipped = ~nn.utils.clip_grad_norm_(self.weights, GRADIENT_NORM_LIMIT).isfinite()
        if optimizer.defaults.get("fused"):  # these skip on the device, by the flag that GradScaler would set
            optimizer.found_inf = skipped.float()  # type: ignore[attr-defined]
            optimizer.step()
            del optimizer.found_inf  # type: ignore[attr-defined]
        elif not skipped:
            optimizer.step()
        for buffer, before in zip(self.statistics, statistics, strict=True):  # batch norm has taken in the overflow
            buffer.copy_(torch.where(skipped, before, buffer))
        return loss.detach(), skipped


class Skips:
    """Counts the skipped steps, and tells when they are too many."""

    def __init__(self, total_steps: int, scaled: bool) -> None:
        self.total = self.in_a_row = 0
        # A short training must not end as if all were well. But a scaler skips its first steps by design.
        self.limit = MOST_SKIPS_IN_A_ROW if scaled else min(MOST_SKIPS_IN_A_ROW, max(total_steps // 4, 2))

    def review(self, skipped: list[bool], first: int, cases: list[list[str]], log: Callable[[str], None]) -> None:
        """Take in the steps from `first` on, and the cases of each."""
        for step, (skip, names) in enumerate(zip(skipped, cases, strict=True), first):
            self.total, self.in_a_row = self.total + skip, (self.in_a_row + 1) * skip
            if skip:
                log(f"Step {step}, on {', '.join(names)}, was not finite and was skipped ({self.total} so far).")
            if self.in_a_row >= self.limit:
                raise Diverged(f"{self.in_a_row} steps in a row, up to step {step}, were not finite.")
