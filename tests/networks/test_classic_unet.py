import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.classic_unet import ClassicUNet
from nnunetv2_umcf.networks.tuning import tune


def small_unet():
    torch.manual_seed(0)
    return ClassicUNet(4, 3, base_features=2)


def layers_of(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def test_channels_are_doubled_before_pooling():
    with torch.device("meta"):
        network = ClassicUNet(4, 3)

    assert network.encoder.output_channels == [64, 128, 256, 512]
    assert [(conv.in_channels, conv.out_channels) for conv in layers_of(network, nn.Conv3d)] == [
        *[(4, 32), (32, 64), (64, 64), (64, 128), (128, 128), (128, 256), (256, 256), (256, 512)],
        *[(256 + 512, 256), (256, 256), (128 + 256, 128), (128, 128), (64 + 128, 64), (64, 64), (64, 3)],
    ]


def test_output_equals_the_architecture_written_as_functions():
    network = small_unet()
    image = torch.randn(2, 4, 8, 16, 24)
    kernels = iter(conv.weight for conv in layers_of(network, nn.Conv3d))

    def convolve_twice(x):
        for _ in range(2):
            x = F.batch_norm(F.conv3d(x, next(kernels), padding=1), None, None, training=True).relu()
        return x

    skips = [convolve_twice(image)]
    for _ in range(3):
        skips.append(convolve_twice(F.max_pool3d(skips[-1], 2)))
    x = skips.pop()
    for up in layers_of(network, nn.ConvTranspose3d):
        x = convolve_twice(torch.cat([F.conv_transpose3d(x, up.weight, stride=2), skips.pop()], dim=1))

    torch.testing.assert_close(network(image), F.conv3d(x, next(kernels), network.decoder.head.bias))


@pytest.mark.parametrize(
    ("shape", "bottleneck"), [((16, 8, 24), (2, 1, 3)), ((9, 21, 14), (2, 3, 2)), ((1, 5, 17), (1, 1, 3))]
)
def test_any_patch_size_through_encoder_and_decoder(shape, bottleneck):
    network = small_unet()

    skips = network.encoder(torch.randn(2, 4, *shape))
    logits = network.decoder(skips)
    logits.square().mean().backward()

    assert [skip.shape[1] for skip in skips] == network.encoder.output_channels
    assert skips[-1].shape[2:] == bottleneck
    assert logits.shape == (2, 3, *shape)
    assert [name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()] == []


@pytest.mark.parametrize("tuned", [False, True])
def test_tuned_and_compiled_outputs_are_the_same(tuned):
    plain = small_unet()
    network = tune(copy.deepcopy(plain)) if tuned else plain
    image = torch.randn(2, 4, 9, 21, 14)
    torch.compiler.reset()

    for candidate in (network, torch.compile(network, fullgraph=True, backend="eager")):
        torch.testing.assert_close(candidate(image), plain(image), rtol=0, atol=1e-4)


def test_no_features_is_refused():
    with pytest.raises(UmcfError, match="at least 1, but got 0"):
        ClassicUNet(4, 3, base_features=0)
