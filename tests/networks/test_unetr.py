import copy

import pytest
import torch
import torch.nn.functional as F

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.monai_networks import import_monai
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.networks.unetr import UNETR

PLACEMENTS = ["none", "skips", "encoder"]


def small_unetr(patch_size=(16, 32, 16), **settings):
    torch.manual_seed(0)
    return UNETR(4, 3, patch_size, **{"width": 24, "heads": 3, "features": 2, **settings})


def copy_weights(ours, monai):
    """Pair the parameters of matching parts in their order of definition."""
    embedding = monai.vit.patch_embedding
    parts = [
        (ours.vit.embed.project, embedding.patch_embeddings),
        (ours.vit.norm, monai.vit.norm),
        (ours.head, monai.out),
        *zip(ours.projections, [monai.encoder1, monai.encoder2, monai.encoder3, monai.encoder4], strict=True),
        *zip(ours.stages, [monai.decoder5, monai.decoder4, monai.decoder3, monai.decoder2], strict=True),
    ]
    for block, theirs in zip(blocks_of(ours), monai.vit.blocks, strict=True):
        parts += [(block.attn.qkv, theirs.attn.qkv), (block.attn.proj, theirs.attn.out_proj)]
        parts += [(block.norm1, theirs.norm1), (block.norm2, theirs.norm2), (block.mlp, theirs.mlp)]
    with torch.no_grad():
        ours.vit.embed.position.copy_(embedding.position_embeddings)
        for target, source in parts:
            for parameter, value in zip(target.parameters(), source.parameters(), strict=True):
                parameter.copy_(value.reshape(parameter.shape))


def tap_blocks_3_6_9(monai):
    """MONAI reads hidden states 3, 6 and 9, counted from 0. Shift the list by one."""
    monai.vit.register_forward_hook(lambda _, __, output: (output[0], [None, *output[1]]))


def blocks_of(network):
    return [block for stage in network.vit.stages for block in stage]


@pytest.mark.parametrize("prepare", [lambda network: network, tune], ids=["plain", "tuned"])
def test_output_equals_monai(prepare):
    nets = import_monai("This test").networks.nets
    ours = small_unetr((16, 32, 48))
    monai = nets.UNETR(4, 3, (16, 32, 48), feature_size=2, hidden_size=24, mlp_dim=96, num_heads=3)
    with torch.no_grad():
        for parameter in monai.vit.blocks.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    copy_weights(ours, monai)
    tap_blocks_3_6_9(monai)
    image = torch.randn(2, 4, 16, 32, 48)

    with torch.no_grad():
        torch.testing.assert_close(prepare(ours)(image), monai(image), rtol=0, atol=1e-4)


def test_parameter_counts_at_paper_size():
    with torch.device("meta"):
        counts = [sum(p.numel() for p in UNETR(4, 3, (128,) * 3, mati=mati).parameters()) for mati in PLACEMENTS]

    attention = 2 * 192 + 4 * (192 * 192 + 192)
    gate = (768 * 192 + 192) + (192 * 4 + 4)
    with_mati = 102_449_715 + 2 * (4 * attention + gate)
    assert counts == [102_449_715, with_mati, with_mati]


def stream_and_taps(network, image):
    """What enters each of the 12 blocks, and what the decoder is given."""
    stream = []
    for block in blocks_of(network):
        block.register_forward_pre_hook(lambda _, inputs: stream.append(inputs[0]))
    return stream, network.vit(image)


def test_s_keeps_the_stream_and_alters_only_z6_and_z9():
    plain, moda = small_unetr(), small_unetr(mati="skips")
    moda.load_state_dict(plain.state_dict(), strict=False)
    image = torch.randn(1, 4, 16, 32, 16)

    (plain_stream, plain_taps), (stream, taps) = stream_and_taps(plain, image), stream_and_taps(moda, image)

    assert list(map(torch.equal, stream, plain_stream)) == [True] * 12
    assert list(map(torch.equal, taps, plain_taps)) == [True, False, False, True]
    assert torch.equal(taps[1], moda.vit.mati[1](plain_taps[1]))
    assert torch.equal(taps[2], moda.vit.mati[2](plain_taps[2]))


def test_e_alters_the_stream_after_blocks_3_and_6():
    network = small_unetr(mati="encoder")
    image = torch.randn(1, 4, 16, 32, 16)

    stream, taps = stream_and_taps(copy.deepcopy(network), image)

    blocks = blocks_of(network)
    assert [n for n in range(1, 12) if not torch.equal(blocks[n - 1](stream[n - 1]), stream[n])] == [3, 6]
    z, expected = network.vit.embed(image), []
    for i, block in enumerate(blocks):  # Algorithm 3, lines 5 to 14
        z = block(z)
        if i in (2, 5):
            z = network.vit.mati[i // 3](z)
        if i in (2, 5, 8):
            expected.append(z)
    torch.testing.assert_close(taps, [*expected, network.vit.norm(z)], rtol=0, atol=0)


def test_regions_start_near_a_tumours_share():
    assert 0.005 < small_unetr(depth=4)(torch.randn(1, 4, 16, 32, 16)).sigmoid().mean() < 0.05


def test_an_odd_patch_equals_the_padded_one_cropped():
    odd, even = small_unetr((9, 20, 17), depth=4), small_unetr((16, 32, 32), depth=4)
    image = torch.randn(1, 4, 9, 20, 17)

    torch.testing.assert_close(odd(image), even(F.pad(image, (0, 15, 0, 12, 0, 7)))[..., :9, :20, :17])


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("mati", PLACEMENTS)
def test_every_parameter_gets_a_gradient(mati, tuned):
    network = small_unetr((12, 20, 16), mati=mati, depth=4)
    network = tune(network) if tuned else network

    network(torch.randn(1, 4, 12, 20, 16)).square().mean().backward()

    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize(("mati", "tuned"), [("none", False), ("skips", False), ("encoder", True)])
def test_compiles_to_one_graph(mati, tuned):
    network = small_unetr((12, 20, 16), mati=mati, depth=4)
    image = torch.randn(1, 4, 12, 20, 16)
    expected = network(image)
    torch.compiler.reset()

    compiled = torch.compile(tune(network) if tuned else network, fullgraph=True, backend="eager")

    torch.testing.assert_close(compiled(image), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patch_size": (128, 128)}, "3d_fullres"),
        ({"patch_size": (16, 0, 16)}, "three positive"),
        ({"depth": 6}, "4, 8, 12"),
        ({"depth": 0}, "4, 8, 12"),
        ({"heads": 0}, "heads must be at least 1"),
        ({"features": 0}, "features must be at least 1"),
        ({"width": 100}, "96 or 108"),
        ({"mati": "S"}, "none, skips, encoder"),
        ({"in_channels": 5, "mati": "encoder"}, "12 heads and 5 modalities.*720 or 780"),
    ],
)
def test_bad_settings_name_what_would_work(settings, message):
    with pytest.raises(UmcfError, match=message):
        UNETR(**{"in_channels": 4, "out_channels": 3, "patch_size": (16, 16, 16), **settings})


def test_another_token_grid_is_refused_even_with_as_many_tokens():
    with pytest.raises(UmcfError, match=r"patches of \(16, 32, 16\)"):
        small_unetr(depth=4)(torch.zeros(1, 4, 32, 16, 16))
