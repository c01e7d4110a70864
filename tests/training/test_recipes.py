import pytest
import torch
from torch.nn import functional

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.networks.monai_networks import import_monai
from nnunetv2_umcf.training.loss import SegmentationLoss, Targets
from nnunetv2_umcf.training.recipes import MATI_RECIPE, WARM_UP_SHARE, halving, one_cycle

DiceLoss = import_monai("This test").losses.DiceLoss
REGIONS = Targets([[1, 2, 3], [1, 3], [3]], exclusive=False, ignore_label=4)
LABELS = Targets([[1], [2], [3]], exclusive=True, ignore_label=4)


def rates_of(make_scheduler, learning_rate, steps):
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)], learning_rate)
    scheduler, rates = make_scheduler(optimizer), []
    for _ in range(steps):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def test_one_cycle_equals_torchs():
    expected = rates_of(lambda o: torch.optim.lr_scheduler.OneCycleLR(o, 0.01, 91, pct_start=WARM_UP_SHARE), 0.01, 91)
    settings = Settings(epochs=7, learning_rate=0.01)
    assert [0.01 * one_cycle(settings, step, 13) for step in range(91)] == pytest.approx(expected)


def test_the_mati_rate_halves_every_ten_epochs():
    expected = rates_of(lambda optimizer: torch.optim.lr_scheduler.StepLR(optimizer, 30, 0.5), 1e-4, 100)
    assert [1e-4 * halving(Settings.read({}, MATI_RECIPE.defaults), step, 3) for step in range(100)] == pytest.approx(
        expected
    )


def example(outputs):
    torch.manual_seed(0)
    return torch.randn(2, outputs, 4, 6, 8), torch.randint(0, 4, (2, 1, 4, 6, 8))


@pytest.mark.parametrize("batch_dice", [False, True])
def test_region_loss_equals_monai_and_torch(batch_dice):
    logits, labels = example(3)
    truth = torch.cat([labels > 0, (labels == 1) | (labels == 3), labels == 3], dim=1).float()
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, truth, pos_weight=torch.tensor(2.0))
    expected = 0.7 * DiceLoss(sigmoid=True, batch=batch_dice)(logits, truth) + 0.3 * cross_entropy
    torch.testing.assert_close(
        SegmentationLoss(REGIONS, 0.7, 0.3, 2.0, 1.0, batch_dice, 0.5)(logits, REGIONS.encode(labels)), expected
    )


def test_each_coarser_output_weighs_less():
    (fine, labels), loss = example(3), SegmentationLoss(REGIONS, 1.0, 1.0, 1.0, 1.0, True, 0.25)
    coarse, coarse_labels = torch.randn(2, 3, 2, 3, 4), labels[..., 1::2, 1::2, 1::2]
    torch.testing.assert_close(
        loss([fine, coarse], REGIONS.encode(labels, [[1] * 3, [0.5] * 3])),
        0.8 * loss(fine, REGIONS.encode(labels)) + 0.2 * loss(coarse, REGIONS.encode(coarse_labels)),
    )


def test_label_loss_equals_monai_and_torch():
    logits, labels = example(4)
    cross_entropy = functional.cross_entropy(
        logits, labels[:, 0], torch.tensor([1.0, 2, 2, 2]), reduction="none"
    ).mean()
    expected = DiceLoss(include_background=False, to_onehot_y=True, softmax=True)(logits, labels) + cross_entropy
    torch.testing.assert_close(SegmentationLoss(LABELS, 1.0, 1.0, 2.0, 1.0, False, 0.5)(logits, labels), expected)


@pytest.mark.parametrize(("targets", "outputs"), [(REGIONS, 3), (LABELS, 4)])
def test_ignored_voxels_do_not_count(targets, outputs):
    (logits, labels), loss = example(outputs), SegmentationLoss(targets, 1.0, 1.0, 2.0, 1.0, False, 0.5)
    labels[..., 4:] = 4
    nothing_counts, labels = targets.encode(torch.full_like(labels, 4)), targets.encode(labels)
    torch.testing.assert_close(loss(logits, labels), loss(logits[..., :4], labels[..., :4]))
    assert torch.equal(targets.confusion(logits, labels), targets.confusion(logits[..., :4], labels[..., :4]))
    assert loss(logits, nothing_counts) == 0


def test_the_head_learns_a_single_voxel_and_nothing_where_labels_are_missing():
    labels = torch.zeros(1, 1, 4, 4, 12, dtype=torch.int8)
    labels[..., 1, 3, 1], labels[..., 0, 0, 5] = 3, 4
    head = torch.zeros(1, 1, 3, 1, 1, 3, requires_grad=True)
    field = torch.zeros(1, 1, 1, 3, requires_grad=True)
    SegmentationLoss(REGIONS, 1.0, 1.0, 1.0, 1.0, False, 0.5, 1.0).head(head, field, REGIONS.encode(labels)).backward()
    assert field.grad.sign().flatten().tolist() == [-1, 0, 1]
    assert head.grad.sign().view(3, 3).tolist() == [[-1, 0, 1]] * 3


def test_nesting_comes_from_the_regions():
    assert REGIONS.nesting() == [[1, 0], [2, 0], [2, 1]]
    assert LABELS.nesting() == []


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("umcf_epoch", 3, "Did you mean 'epochs'"),
        ("umcf_epochs", 2.5, "whole number"),
        ("umcf_epochs", True, "whole number"),
        ("umcf_lambda", 1, "between 0 and 1"),
        ("umcf_batch_dice", True, "always or plans"),
        ("umcf_tau", "nan", "above 0"),
        ("umcf_warm_start", None, "a path"),
    ],
)
def test_bad_settings_are_refused(key, value, message):
    with pytest.raises(UmcfError, match=message):
        Settings.read({key: value})


def test_settings_survive_the_plans():
    settings = Settings(lambda_=0.25, epochs=3, learning_rate=1e-5)
    assert Settings.read(settings.as_keys(), MATI_RECIPE.defaults) == settings
