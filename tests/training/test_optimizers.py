import pytest
import torch
from timm.optim.muon import zeropower_via_newtonschulz

from nnunetv2_umcf.training.optimizers import KERNEL_RATE_FACTOR, Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 108), (40, 12)])
def test_orthogonalising_keeps_the_singular_vectors_and_agrees_with_timm(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < values.diag().min() <= values.diag().max() < 1.25
    theirs = zeropower_via_newtonschulz(matrix, 5, [(3.4445, -4.7750, 2.0315)], dtype=torch.float32)
    torch.testing.assert_close(orthogonalise(matrix), theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("rank", [0, 1, 5, 64])
def test_a_gradient_of_low_rank_is_orthogonalised_as_by_timm_in_float64(rank):
    generator = torch.Generator().manual_seed(rank)
    left, right = torch.randn(64, rank, generator=generator), torch.randn(rank, 1728, generator=generator)
    matrix = left * torch.logspace(0, -6, rank) @ right
    theirs = zeropower_via_newtonschulz(matrix.double(), 5, [(3.4445, -4.7750, 2.0315)], dtype=torch.float64)
    assert torch.linalg.matrix_norm(orthogonalise(matrix) - theirs, 2) < 0.02


def test_muon_is_nesterov_for_kernels_and_adamw_for_the_rest():
    torch.manual_seed(0)
    layer = torch.nn.Conv3d(3, 4, 3).to(memory_format=torch.channels_last_3d)
    kernel, bias, momentum = layer.weight.detach().clone(), layer.bias.detach().clone().requires_grad_(), 0
    ours, adamw = Muon(layer, 0.003, (0.9, 0.95), 0.1), torch.optim.AdamW([bias], 0.003, (0.9, 0.95), weight_decay=0.1)
    for _ in range(3):
        gradient, bias.grad = torch.randn_like(kernel), torch.randn(4)
        layer.weight.grad, layer.bias.grad = gradient.clone(), bias.grad.clone()
        ours.step()
        adamw.step()
        momentum, rate = 0.9 * momentum + gradient, 0.003 * KERNEL_RATE_FACTOR
        direction = orthogonalise((gradient + 0.9 * momentum).reshape(4, -1)).view_as(kernel.contiguous())
        kernel = kernel * (1 - rate * 0.1) - rate * direction
    torch.testing.assert_close(layer.weight, kernel, atol=1e-5, rtol=0)
    torch.testing.assert_close(layer.bias, bias)
