import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.mati import MATI


def random_mati(width, modalities, heads):
    torch.manual_seed(0)
    mati = MATI(width, modalities, heads=heads).double()
    for parameter in mati.parameters():
        nn.init.normal_(parameter, std=0.3)
    return mati


def stock_attention(attention, m, width, heads):
    layer = nn.MultiheadAttention(width, heads, batch_first=True).double()
    layer.load_state_dict(
        {
            "in_proj_weight": attention.qkv.weight[m].T,
            "in_proj_bias": attention.qkv.bias[m, 0],
            "out_proj.weight": attention.proj.weight[m].T,
            "out_proj.bias": attention.proj.bias[m, 0],
        }
    )
    return layer


def algorithm_1(mati, z, modalities, heads):
    parts = z.chunk(modalities, dim=2)
    width = parts[0].shape[2]
    u = []
    for m in range(modalities):
        normed = F.layer_norm(parts[m], (width,), mati.attention.norm_weight[m, 0], mati.attention.norm_bias[m, 0])
        u.append(parts[m] + stock_attention(mati.attention, m, width, heads)(normed, normed, normed)[0])
    s = torch.cat([u[m].mean(dim=1) for m in range(modalities)], dim=1)
    alpha = torch.sigmoid(mati.gate(s))
    g = sum(alpha[:, m, None, None] * u[m] for m in range(modalities))
    return torch.cat([u[m] + g for m in range(modalities)], dim=2)


@pytest.mark.parametrize(
    ("batch", "tokens", "width", "modalities", "heads"),
    [(2, 7, 48, 4, 3), (3, 5, 30, 3, 2), (1, 1, 8, 2, 1), (2, 6, 10, 1, 5), (2, 3, 3, 3, 1)],
)
def test_output_and_gradient_equal_a_loop_of_algorithm_1(batch, tokens, width, modalities, heads):
    mati = random_mati(width, modalities, heads)
    z = torch.randn(batch, tokens, width, dtype=torch.float64, requires_grad=True)

    actual, expected = mati(z), algorithm_1(mati, z, modalities, heads)

    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-10)
    direction = torch.randn_like(z)
    torch.testing.assert_close(torch.autograd.grad(actual, z, direction), torch.autograd.grad(expected, z, direction))


def test_samples_are_independent_and_token_order_is_free():
    mati = random_mati(24, 4, 2)
    z = torch.randn(3, 9, 24, dtype=torch.float64)
    order = torch.randperm(9)

    torch.testing.assert_close(mati(z[1:2, order]), mati(z)[1:2, order])


def test_a_transposed_feature_map_is_a_valid_sequence():
    mati = random_mati(24, 4, 2)
    z = torch.randn(2, 24, 9, dtype=torch.float64).transpose(1, 2)

    torch.testing.assert_close(mati(z), algorithm_1(mati, z, 4, 2))


def test_all_subspaces_share_one_fused_attention_call():
    with torch.profiler.profile() as profile:
        MATI(64, 4)(torch.randn(2, 5, 64))

    assert sum("flash_attention" in event.name for event in profile.events()) == 1


def test_mixed_precision_keeps_the_stream_in_float32():
    mati = random_mati(24, 4, 2).float()
    z = torch.randn(2, 9, 24)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = mati(z)

    torch.testing.assert_close(mixed, mati(z), rtol=0, atol=0.1)


@pytest.mark.parametrize(("width", "modalities", "heads"), [(768, 4, 3), (768, 3, 4), (96, 4, 1), (800, 4, 2)])
def test_default_heads(width, modalities, heads):
    assert MATI(width, modalities).attention.heads == heads


@pytest.mark.parametrize(
    ("width", "modalities", "heads", "message"),
    [
        (768, 5, None, "5 modalities.*765 or 770"),
        (3, 4, None, "such as 4\\."),
        (64, 4, 3, "60 or 72"),
        (64, 0, None, "modalities must be at least 1"),
        (64, 4, 0, "heads must be at least 1"),
    ],
)
def test_bad_settings_name_what_would_work(width, modalities, heads, message):
    with pytest.raises(UmcfError, match=message):
        MATI(width, modalities, heads=heads)


def test_a_sequence_of_another_width_is_refused():
    with pytest.raises(UmcfError, match=r"\(batch, tokens, 16\), but got \(1, 16, 8\)"):
        MATI(16, 4)(torch.zeros(1, 16, 8))
