"""UMCF against the paper's equations, written as plain loops over voxels in NumPy."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nnunetv2_umcf.fusion import STREAMS, UMCF, FusionOptions, TextPrior, layer
from nnunetv2_umcf.fusion.distance import mean_signed_distance
from nnunetv2_umcf.fusion.gating import GATES
from nnunetv2_umcf.fusion.moments import centroid_and_covariance, symmetric_eigenvalues
from nnunetv2_umcf.fusion.position import coarsen_frame, voxel_positions
from nnunetv2_umcf.fusion.visual_tokens import token_grid

GRID, CHANNELS, TEXT_WIDTH = (5, 3, 4), 6, 9
NESTING = [(1, 0), (2, 0), (2, 1)]


def make_layer(**options):
    torch.manual_seed(0)
    fusion = UMCF(CHANNELS, 3, TEXT_WIDTH, 2, NESTING, FusionOptions(width=16, tau=0.3, lambda_=0.4, **options))
    generic = TextPrior(torch.randn(1, 2, TEXT_WIDTH), torch.rand(1, 2, 4).round(), torch.ones(1, 2, dtype=bool))
    fusion.semantic_tokens.remember(generic, torch.randn(TEXT_WIDTH))
    return fusion


def make_inputs(grid=GRID):
    """The first sample has three phrases and one of padding; the second has no report."""
    torch.manual_seed(1)
    mask = torch.tensor([[True, True, True, False], [False] * 4])
    prior = TextPrior(torch.randn(2, 4, TEXT_WIDTH), torch.rand(2, 4, 4).round(), mask)
    frame = torch.eye(4).repeat(2, 1, 1)
    frame[:, :3, :3] = torch.tensor(Rotation.random(2, rng=0).as_matrix()) * torch.tensor([0.2, -0.3, 0.25])
    frame[:, :3, 3] = torch.randn(2, 3) * 0.3
    return torch.randn(2, CHANNELS, *grid), prior, frame


def unit(vector):
    return vector / np.linalg.norm(vector)


def sigmoid(value):
    return 1 / (1 + np.exp(-value))


def softmax(values):
    return np.exp(values) / np.exp(values).sum()


def neighbours(voxel):
    for axis, step in itertools.product(range(3), (-1, 1)):
        yield tuple(min(max(i + step * (a == axis), 0), GRID[a] - 1) for a, i in enumerate(voxel))


def spatial_tokens(w, p, where, steps):
    hierarchical, topological = [], []
    diagonal = np.linalg.norm(steps * GRID)
    for c in range(3):
        mass = sum(p[x][c] for x in p)
        centroid = sum(p[x][c] * where[x] for x in p) / mass  # Eq. 3
        covariance = sum(p[x][c] * np.outer(where[x] - centroid, where[x] - centroid) for x in p) / mass  # Eq. 4
        eigenvalues = np.linalg.eigvalsh(covariance)[::-1]  # Eq. 5
        distances = []
        for x in p:  # Eq. 6
            across = [np.linalg.norm(where[x] - where[y]) for y in p if (p[y][c] > 0.5) != (p[x][c] > 0.5)]
            distances.append(min(across, default=diagonal) * (-1 if p[x][c] > 0.5 else 1) / diagonal)
        features = unit(np.array([*centroid, *eigenvalues, np.mean(distances)]))  # Eq. 7
        hierarchical.append(
            unit(w["spatial_tokens.hierarchical.weight"] @ features + w["spatial_tokens.hierarchical.bias"])
        )
        surface = sum(jump(p, x)[c] for x in p)
        smoothness = 1 - np.mean([residual(p, x)[c] for x in p])
        features = unit(np.array([smoothness, surface / len(p), surface / (surface + mass)]))
        topological.append(
            unit(w["spatial_tokens.topological.weight"] @ features + w["spatial_tokens.topological.bias"])
        )
    return hierarchical + topological


def jump(p, x):
    return np.mean([abs(p[y] - p[x]) for y in neighbours(x)], axis=0)


def residual(p, x):
    return abs(np.mean([p[y] for y in neighbours(x)], axis=0) - p[x])


def reference(fusion, features, phrases, frame):
    """One sample. `phrases` are (vector, attributes) pairs."""
    w = {name: value.double().numpy() for name, value in fusion.state_dict().items()}
    tau, step, scale = fusion.options.tau, fusion.options.lambda_, math.sqrt(fusion.options.width)
    where = {x: (frame @ [*x, 1])[:3] for x in np.ndindex(GRID)}
    encoded = {}
    for x, at in where.items():
        code = np.concatenate([at, np.tanh(8 * at), np.sin(np.pi * at), np.cos(np.pi * at)])
        encoded[x] = w["project_in.weight"] @ features[:, *x] + w["project_in.bias"] + w["position_code.weight"] @ code
    field = {x: unit(vector) for x, vector in encoded.items()}
    # (5, 3, 4) has eight tokens or more only with blocks of 2: (3, 2, 2) of them, overlapping where the size is odd.
    spans = [[(0, 1), (1, 2, 3), (3, 4)], [(0, 1), (1, 2)], [(0, 1), (2, 3)]]
    blocks = [list(itertools.product(*span)) for span in itertools.product(*spans)]
    visual = [unit(np.mean([encoded[x] for x in block], axis=0)) for block in blocks]  # Eq. 1
    text = [
        unit(w["semantic_tokens.project.weight"] @ [*unit(vector - w["semantic_tokens.text_mean"]), *(8 * attributes)])
        for vector, attributes in phrases
    ]  # Eq. 2
    text_mean = unit(np.mean(text, axis=0))

    for _ in range(fusion.options.iterations):
        p = {x: sigmoid(w["head.weight"] @ field[x] * scale + w["head.bias"]) for x in field}
        spatial = spatial_tokens(w, p, where, np.linalg.norm(frame[:3, :3], axis=0))
        phi = {x: sigmoid(field[x] @ text_mean / tau) for x in field}  # Eq. 8
        r_hier = {x: max(0, *(p[x][inner] - p[x][outer] for inner, outer in NESTING)) for x in field}
        bias = [np.mean([np.log(1 + phi[x]) - r_hier[x] - jump(p, x).mean() for x in b]) for b in blocks]  # Eq. 11
        updated, gates = {}, {}
        for x, f in field.items():
            messages = [
                softmax(np.array([(f @ v + mu) / tau for v, mu in zip(visual, bias, strict=True)])) @ visual,  # 9, 10
                softmax(np.array([f @ z / tau for z in text])) @ text,  # Eq. 12
                softmax(np.array([f @ z / tau for z in spatial])) @ spatial,  # Eq. 12
                unit(text_mean * np.mean(spatial, axis=0) * f),  # Eq. 13
            ]
            u_v = np.mean(-p[x] * np.log2(p[x]) - (1 - p[x]) * np.log2(1 - p[x]))
            u_t, u_s = 1 - phi[x], residual(p, x).mean()
            gates[x] = softmax(-np.array([u_v, u_t, u_s, (u_t + u_s) / 2]))  # Eq. 14
            updated[x] = unit((1 - step) * f + step * (gates[x] @ messages))  # Eq. 15
        field = updated
    output = {x: features[:, *x] + w["project_out.weight"] @ field[x] * scale for x in field}
    return [np.array(list(values.values())).T for values in (output, phi, gates)]


@pytest.mark.parametrize("iterations", [1, 3])
def test_layer_equals_the_equations(iterations):
    fusion, (features, prior, frame) = make_layer(iterations=iterations), make_inputs()
    tokens = fusion.semantic_tokens
    with torch.no_grad():
        fused = fusion(features, prior, frame)
    reports = [(prior.vectors[0, :3], prior.attributes[0, :3]), (tokens.generic_vectors, tokens.generic_attributes)]
    for sample, (vectors, attributes) in enumerate(reports):
        phrases = list(zip(vectors.numpy(), attributes.numpy(), strict=True))
        output, phi, gates = reference(fusion, features[sample].numpy(), phrases, frame[sample].double().numpy())
        np.testing.assert_allclose(fused.features[sample].flatten(1), output, atol=2e-4)
        np.testing.assert_allclose(fused.semantic_field[sample].flatten(), phi, atol=1e-4)
        np.testing.assert_allclose(fused.gate_weights[sample].flatten(1), gates, atol=1e-4)


def test_eigenvalues_equal_numpys_also_where_they_coincide():
    roots = np.random.default_rng(0).normal(size=(200, 3, 3))
    line = np.outer([1, 2, 3], [1, 2, 3])
    matrices = np.array([*(roots @ roots.transpose(0, 2, 1)), np.zeros((3, 3)), np.eye(3), np.diag([2, 2, 1]), line])
    found = symmetric_eigenvalues(torch.tensor(matrices, dtype=torch.float32))
    np.testing.assert_allclose(found, np.linalg.eigvalsh(matrices)[:, ::-1], atol=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_signed_distance_equals_scipys(seed):
    rng = np.random.default_rng(seed)
    inside, steps = rng.random(rng.integers(3, 8, 3)) > 0.7, rng.uniform(0.1, 1, 3)
    signed = ndimage.distance_transform_edt(~inside, steps) - ndimage.distance_transform_edt(inside, steps)
    found = mean_signed_distance(torch.tensor(inside)[None, None].float(), torch.tensor(steps)[None].float())
    assert found.item() == pytest.approx(signed.mean() / np.linalg.norm(steps * inside.shape), abs=1e-6)


def test_empty_and_full_regions_have_defined_statistics():
    probabilities = torch.stack([torch.zeros(GRID), torch.ones(GRID)])[None]
    centroid, covariance = centroid_and_covariance(probabilities.flatten(2), voxel_positions(torch.eye(4)[None], GRID))
    np.testing.assert_allclose(centroid[0], [[0, 0, 0], [2, 1, 1.5]], atol=1e-6)
    assert not covariance[0, 0].any()
    assert mean_signed_distance(probabilities, torch.ones(1, 3)).tolist() == [[1, -1]]


@pytest.mark.parametrize(
    ("grid", "blocks"),
    [
        ((4, 4, 4), [2, 2, 2]),
        ((16, 16, 16), [2, 2, 2]),
        ((32, 32, 32), [4, 4, 4]),
        ((7, 5, 4), [3, 2, 2]),
        ((1, 2, 2), [1, 2, 2]),
    ],
)
def test_blocks_are_as_large_as_eight_tokens_allow(grid, blocks):
    assert token_grid(grid) == blocks


def test_a_coarse_voxel_lies_at_the_mean_of_its_fine_voxels():
    frame = make_inputs()[2]
    fine = voxel_positions(frame, (8, 6, 4)).mT.unflatten(2, (8, 6, 4))
    coarse = voxel_positions(coarsen_frame(frame, (8, 6, 4), (2, 3, 4)), (2, 3, 4))
    torch.testing.assert_close(coarse, torch.nn.functional.avg_pool3d(fine, (4, 2, 1)).flatten(2).mT)


def test_pairwise_gate_equals_merging_two_at_a_time():
    rng = np.random.default_rng(0)
    uncertainty, messages = rng.random(4), rng.normal(size=(4, 5))
    merged, merged_uncertainty = messages[0], uncertainty[0]
    for message, u in zip(messages[1:], uncertainty[1:], strict=True):
        weights = softmax(-np.array([merged_uncertainty, u]))
        merged, merged_uncertainty = weights @ [merged, message], weights @ [merged_uncertainty, u]
    np.testing.assert_allclose(GATES["pairwise"](torch.tensor(uncertainty)).numpy() @ messages, merged)


ABLATIONS = [{"streams": tuple(s for s in STREAMS if s != left_out)} for left_out in STREAMS]
ABLATIONS += [{"gate": "equal"}, {"gate": "pairwise"}]


@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_each_stream_and_gate_changes_the_output(options):
    inputs = make_inputs()
    assert (make_layer(**options)(*inputs).features - make_layer()(*inputs).features).abs().max() > 0.01


@pytest.mark.parametrize("term", range(3), ids=["semantic", "r_hier", "r_topo"])
def test_each_bias_term_changes_the_output(term, monkeypatch):
    fusion, inputs, bias = make_layer(), make_inputs(), layer.medical_bias
    whole = fusion(*inputs).features
    monkeypatch.setattr(layer, "medical_bias", lambda *a: bias(*a[:term], 0 * a[term], *a[term + 1 :]))
    assert (fusion(*inputs).features - whole).abs().max() > 1e-3


@pytest.mark.parametrize("options", [{}, *ABLATIONS], ids=str)
def test_every_parameter_gets_a_gradient(options):
    fusion = make_layer(**options)
    fused = fusion(*make_inputs())
    (fused.features.square().sum() + fused.head_logits.square().sum()).backward()
    assert [name for name, parameter in fusion.named_parameters() if not parameter.grad.abs().sum() > 0] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("head_bias", [-200.0, 0.0, 200.0], ids=["empty regions", "uncertain", "full regions"])
@pytest.mark.parametrize("magnitude", [0.0, 1.0, 1000.0], ids=["background", "usual", "huge"])
@pytest.mark.parametrize("half_weights", [False, True], ids=["autocast", "half weights"])
def test_no_nan(dtype, head_bias, magnitude, half_weights):
    fusion, (features, prior, frame) = make_layer().to(dtype if half_weights else torch.float32), make_inputs()
    torch.nn.init.constant_(fusion.head.bias, head_bias)
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        fused = fusion((features * magnitude).to(dtype), prior, frame)
    (fused.features.float().mean() + fused.head_logits.float().mean()).backward()
    assert all(part.isfinite().all() for part in (*fused, *(parameter.grad for parameter in fusion.parameters())))


def test_padding_and_the_order_of_phrases_do_not_matter():
    fusion, (features, prior, frame) = make_layer(), make_inputs()
    shorter = TextPrior(*(part[:, [2, 0, 1]] for part in prior))
    torch.testing.assert_close(fusion(features, shorter, frame).features, fusion(features, prior, frame).features)


def test_compiles_as_one_graph():
    fusion, inputs = make_layer(iterations=1), make_inputs()
    compiled = torch.compile(fusion, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs).features, fusion(*inputs).features)


def test_reads_no_value_on_the_host():
    """Meta tensors hold no values, so anything that would wait for a GPU fails on them."""
    features, prior, frame = make_inputs((7, 5, 4))
    meta = torch.device("meta")
    fused = make_layer().to(meta)._fuse(features.to(meta), prior.to(meta), frame.to(meta))
    assert fused.head_logits.shape == (2, 4, 3, 7, 5, 4)
