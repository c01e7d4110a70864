"""Whole tuned networks against stock ones."""

import copy
import pickle
import weakref

import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet
from torch import nn

from nnunetv2_umcf.networks.tuning import tune

SHAPE = (2, 2, 10, 12, 20)


def unet(architecture=PlainConvUNet, **changes):
    torch.manual_seed(0)
    settings = {
        "conv_bias": True,
        "norm_op": nn.InstanceNorm3d,
        "norm_op_kwargs": {"affine": True},
        "nonlin": nn.LeakyReLU,
        "nonlin_kwargs": {"inplace": True},
        "deep_supervision": True,
    }
    kernels, strides = [3, (1, 3, 3), 3], [(1, 1, 1), (1, 2, 2), (2, 2, 2)]
    network = architecture(2, 3, [16, 8, 8], nn.Conv3d, kernels, strides, 2, 3, 1, **settings | changes)
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.3)
    return network


def outputs_and_gradients(network, x):
    outputs = network(x)
    sum(out.float().square().mean() for out in outputs).backward()
    return outputs, {name: parameter.grad for name, parameter in network.named_parameters()}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"architecture": ResidualEncoderUNet},
        {"norm_op": nn.BatchNorm3d, "nonlin": nn.ReLU},
        {"nonlin_first": True, "conv_bias": False},
        {"nonlin_kwargs": {"negative_slope": -0.5}},
        {"dropout_op": nn.Dropout3d, "dropout_op_kwargs": {"p": 0.0}, "norm_op_kwargs": {}},
    ],
    ids=["plain", "residual", "batch norm", "activation first", "negative slope", "dropout"],
)
def test_training_and_inference_equal_stock(changes):
    stock, x = unet(**changes).double(), torch.randn(SHAPE, dtype=torch.float64)
    tuned = tune(copy.deepcopy(stock))
    torch.testing.assert_close(outputs_and_gradients(tuned, x), outputs_and_gradients(stock, x))
    with torch.inference_mode():
        torch.testing.assert_close(tuned.eval()(x), stock.eval()(x))


def test_inference_frees_the_upsampled_features_once_they_are_read():
    network, upsampled, alive = tune(unet()), [], []
    stage = network.decoder.stages[-1]
    stage.register_forward_pre_hook(lambda _, inputs: upsampled.append(weakref.ref(inputs[0][0])))
    stage.register_forward_hook(lambda *_: alive.append(upsampled[0]() is not None))
    with torch.no_grad():
        network(torch.randn(SHAPE))
    assert alive == [False]


def test_encoder_and_decoder_can_be_called_apart_and_keep_their_inputs():
    stock, x = unet(), torch.randn(SHAPE)
    tuned = tune(copy.deepcopy(stock))
    stock.decoder.deep_supervision = tuned.decoder.deep_supervision = False
    with torch.no_grad():
        skips = tuned.encoder(x)
        skips[-1] = torch.randn(skips[-1].shape)
        before = copy.deepcopy(skips)
        logits = tuned.decoder(skips)
        torch.testing.assert_close(logits, stock.decoder([*stock.encoder(x)[:-1], skips[-1]]))
    torch.testing.assert_close(skips, before, rtol=0, atol=0)
    assert logits.is_contiguous()


def test_checkpoints_load_both_ways_and_take_effect_at_once():
    stock, tuned, x = unet(), tune(unet()), torch.randn(SHAPE)
    with torch.no_grad():
        tuned(x)
        for parameter in stock.parameters():
            parameter.normal_(std=0.3)
        tuned.load_state_dict(stock.state_dict())
        torch.testing.assert_close(tuned(x), stock(x))
    stock.load_state_dict(tuned.state_dict())
    assert list(tuned.state_dict()) == list(stock.state_dict())


def test_tuning_twice_copying_and_pickling_change_nothing():
    tuned, x = tune(unet()), torch.randn(SHAPE)
    with torch.no_grad():
        expected = tuned(x)
        for other in (copy.deepcopy(tuned), pickle.loads(pickle.dumps(tuned)), tune(tuned)):
            torch.testing.assert_close(other(x), expected, rtol=0, atol=0)


def test_subclasses_and_2d_layers_are_left_alone():
    class OwnConvolution(nn.Conv3d):
        pass

    network = tune(nn.ModuleList([OwnConvolution(2, 2, 3), nn.Conv2d(2, 2, 3)]))
    assert [type(layer) for layer in network] == [OwnConvolution, nn.Conv2d]
    assert all(parameter.is_contiguous() for parameter in network.parameters())


def test_frozen_layers_get_no_gradient_and_the_rest_get_stock_ones():
    stock, x = unet().double(), torch.randn(SHAPE, dtype=torch.float64)
    stock.encoder.requires_grad_(False)
    stock.decoder.stages[-1].requires_grad_(False)
    tuned = tune(copy.deepcopy(stock))
    torch.testing.assert_close(outputs_and_gradients(tuned, x), outputs_and_gradients(stock, x))


def test_compiles_as_one_graph():
    stock, x = unet().double(), torch.randn(SHAPE, dtype=torch.float64)
    tuned = tune(copy.deepcopy(stock))
    tuned.compile(backend="eager", fullgraph=True)
    torch.testing.assert_close(outputs_and_gradients(tuned, x), outputs_and_gradients(stock, x))


def test_autocast_takes_the_path_for_other_devices():
    stock, x = unet(), torch.randn(2, 2, 4, 8, 8)
    tuned = tune(copy.deepcopy(stock))
    with torch.autocast("cpu", torch.float16):
        logits = tuned(x)[0]
    assert logits.dtype == torch.float16
    torch.testing.assert_close(logits.float(), stock(x)[0], rtol=0, atol=5e-3)
