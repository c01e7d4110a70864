import copy
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.monai_networks import import_monai, swin_unetr, unet_plus_plus
from nnunetv2_umcf.networks.tuning import tune

BUILDERS = pytest.mark.parametrize("build", [partial(swin_unetr, features=12), unet_plus_plus], ids=["swin", "unet++"])
SHAPE = (9, 14, 11)  # Padded only to the stride, this would leave one voxel at the bottleneck.


@pytest.fixture
def nets():
    torch.manual_seed(0)
    return import_monai("This test").networks.nets


def test_swin_unetr_is_monai_on_the_padded_image(nets):
    ours, theirs = swin_unetr(4, 3, (20, 33, 9), features=12), nets.SwinUNETR(4, 3, feature_size=12)
    ours.network.load_state_dict(theirs.state_dict())
    image = torch.randn(1, 4, 20, 33, 9)

    with torch.no_grad():
        torch.testing.assert_close(ours(image), theirs(F.pad(image, (0, 23, 0, 31, 0, 12)))[..., :20, :33, :9])


def test_unet_plus_plus_is_monai_on_the_padded_image(nets):
    ours, theirs = unet_plus_plus(4, 3, (10, 17, 9)), nets.BasicUNetPlusPlus(3, 4, 3)
    assert ours.network.load_state_dict(theirs.state_dict(), strict=False).missing_keys == []
    image = torch.randn(1, 4, 10, 17, 9)

    with torch.no_grad():
        torch.testing.assert_close(ours(image), theirs(F.pad(image, (0, 7, 0, 15, 0, 6)))[0][..., :10, :17, :9])


@BUILDERS
@pytest.mark.usefixtures("nets")
def test_every_parameter_gets_a_gradient_tuned_or_not(build):
    plain = build(4, 3, SHAPE)
    image = torch.randn(1, 4, *SHAPE)
    outputs = []

    for network in (tune(copy.deepcopy(plain)), plain):
        outputs.append(network(image))
        outputs[-1].square().mean().backward()
        assert [name for name, p in network.named_parameters() if p.grad is None] == []

    assert outputs[0].shape == (1, 3, *SHAPE)
    assert outputs[0].sigmoid().median() < 0.05
    torch.testing.assert_close(*outputs, rtol=0, atol=1e-3)


@BUILDERS
@pytest.mark.usefixtures("nets")
def test_compiles_to_one_graph(build):
    network = tune(build(4, 3, SHAPE))
    image = torch.randn(1, 4, *SHAPE)
    torch.compiler.reset()

    compiled = torch.compile(network, fullgraph=True, backend="eager")

    torch.testing.assert_close(compiled(image), network(image), rtol=0, atol=1e-3)


@BUILDERS
@pytest.mark.parametrize("package", ["monai", "einops"])
def test_without_monai_the_error_names_the_extra(build, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)

    with pytest.raises(UmcfError, match=rf"lacks .*{package}.*nnunetv2-umcf\[monai\]"):
        build(4, 3, SHAPE)


@BUILDERS
def test_a_2d_patch_is_refused(build):
    with pytest.raises(UmcfError, match="3d_fullres"):
        build(4, 3, (128, 128))


def test_swin_features_must_be_a_multiple_of_12():
    with pytest.raises(UmcfError, match="12, 24, 36, 48.*got 16"):
        swin_unetr(4, 3, SHAPE, features=16)
