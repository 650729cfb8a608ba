"""Each kernel against its NumPy twin, on the same random streams."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skdbn._kernels import (
    categorical,
    components,
    flips,
    four_russians,
    gated,
    gather,
    lateral,
    logistic,
    moments,
    products,
    random,
    sweeps,
    updates,
)
from skdbn._kernels.compile import COMPILED
from skdbn._kernels.inverses import invert_in_place
from skdbn._kernels.log_sums import write_log_sums
from skdbn._kernels.pairs import write_pair_sums
from skdbn._kernels.tiles import tiled_product

pytestmark = pytest.mark.skipif(not COMPILED, reason="without numba the kernels are their twins")

f32 = np.float32


@cache
def arguments(n_rows, width, n_groups, seed):
    rng = np.random.default_rng(seed)
    field, bias = (3 * rng.standard_normal((n, width)).astype(f32) for n in (n_rows, n_groups))
    streams, out = random.new_streams(rng, n_rows), np.zeros_like(field)
    states, means = (rng.random(field.shape) < 0.4).astype(f32), rng.random(field.shape, f32)
    coupling = np.triu(rng.standard_normal((width, width)), 1).astype(f32) / f32(width**0.5)
    coupling += coupling.T
    total, averages = rng.standard_normal(n_rows), rng.random((2, width), f32)
    shares = total.astype(f32)
    summed = (coupling, bias[:1], 1.0), (coupling[:, :3].copy(), bias[:1, :3].copy(), -1.0)
    seeds = random.new_streams(rng, 6 * n_rows).reshape(-1, 6)
    slope, pairs = field.astype(float), coupling.astype(float)
    step = field[0], bias[0], averages, 0.1, 0.9, 0.01, width // 3, width
    edges = np.unique([0, *rng.integers(width, size=width // 3), width])
    kinds = np.where(np.diff(edges) > 1, sweeps.ONE_HOT, rng.integers(3, size=len(edges) - 1))
    is_free = (rng.random((n_groups, len(kinds))) < 0.8).repeat(np.diff(edges), axis=1)
    mixed = coupling, kinds, edges, is_free
    gates, gate_bias = (np.hstack([a, np.abs(a) + 1]) for a in (field, bias))
    roots = rng.standard_normal((n_rows, width, width + 8)) / width**0.5
    packed = (roots @ roots.swapaxes(1, 2) + np.eye(width))[:, np.tri(width, dtype=bool)]
    labels = rng.integers(n_groups, size=n_rows)
    words = four_russians.new_words(n_rows, width)
    four_russians.pack_bits.twin(states, words, np.zeros(1, bool))
    return {
        components.reweigh_and_pick: (
            field,
            bias[[0, -1]],
            0.7,
            0.6,
            streams,
            0 * labels,
            total,
        ),
        invert_in_place: (roots @ roots.swapaxes(1, 2) + np.eye(width), total),
        tiled_product: ([field, np.asfortranarray(field)][n_groups % 2], coupling, out),
        components.write_posterior: (field, bias[0], out),
        components.blend_biases: (bias, labels, field[0], 0.3, out),
        logistic.reweigh_and_draw: (field, 0.6, bias[::-1] + 1, 0.7, bias, streams, out, total),
        gather.count_changes: (states * means, states, n_groups),
        gated.draw_outputs: (gates, 0.7, gate_bias, streams, np.zeros_like(gates)),
        gated.add_log_integrals: (gates, total),
        gated.solve_gaussians: (packed.T.astype(f32, "C"), field.T.copy(), means.T.copy(), total),
        categorical.draw_one_hot: (field, 0.7, bias, edges, streams, out),
        categorical.add_log_softmax_sums: (field, edges, total),
        categorical.write_softmaxes: (field, edges, out),
        gather.gather_plainly: (coupling, states * means, out),
        random.write_uniforms: (streams, out),
        random.draw_bits: (means[:n_groups], streams, out),
        random.draw_normal: (field, 0.7, bias, streams, out),
        logistic.activate: (field, bias, out),
        logistic.draw_binary: (field, 0.7, bias, streams, out),
        logistic.add_softplus: (field, bias, -1.0, total),
        logistic.add_double_softplus: (slope, bias.astype(float), -1.0, total),
        products.transpose: (field, out.T.copy(), *[(), (bias[0], shares)][n_groups == 2]),
        four_russians.pack_bits: (states, 0 * words, np.zeros(n_groups, bool)),
        four_russians.table_product: (words, coupling, out, 0, width),
        products.add_dots: (field, bias, 0.5, total),
        gather.add_changes: (coupling, states * means, states, field, n_groups == 2),
        write_log_sums: (slope - 5, total),
        write_pair_sums: (total, slope, np.zeros((width, width))),
        flips.draw_and_weigh: (means, slope, pairs, summed, seeds, np.zeros(seeds.shape)),
        lateral.lateral_sweep: (field, 0.7, bias, coupling, streams, states, states @ coupling),
        sweeps.mixed_sweep: (field, 0.7, bias, *mixed, streams, states, states @ coupling),
        sweeps.mean_field_sweep: (slope, pairs, means.astype(float)),
        lateral.sequential_weights: (
            field,
            means,
            coupling,
            streams,
            np.zeros((n_rows, 5)),
        ),
        moments.weigh_rows: (field, bias[0], shares, out, means[0]),
        moments.centre_rows: (field, bias[0], out),
        moments.write_squares: (field, shares, out[0, : 1 + width // 2]),
        moments.add_drive_moments: (field, means, bias[0], shares, states[0], shares**2, out[0]),
        updates.momentum_step: step,
        updates.adam_step: step,
        updates.add_masked_lasso: (*step[:2], step[1] > 0, 0.3),
        updates.add_student_prior: (*step[:2], 0.3, 4.0),
    }


def assert_same_effect(kernel, args):
    ours, theirs = deepcopy(args), deepcopy(args)
    assert kernel(*ours) == kernel.twin(*theirs)
    arrays = [trio for trio in zip(args, ours, theirs, strict=True) if np.ndarray is type(trio[0])]
    for before, first, second in arrays:
        if before.dtype.kind in "iu":
            np.testing.assert_array_equal(first, second)
        else:
            np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kernel", arguments(1, 1, 1, 0), ids=lambda kernel: kernel.__name__)
@given(n_groups=st.integers(1, 4), share=st.integers(1, 5), width=st.integers(1, 70))
def test_kernel_equals_twin(kernel, n_groups, share, width):
    assert_same_effect(kernel, arguments(n_groups * share, width, n_groups, width)[kernel])


@pytest.mark.parametrize(("old", "new"), [(0.0, 1.0), (1.0, 0.0)])
def test_ratio_over_a_wide_row_does_not_overflow(old, new):
    field = np.full((1, 5000), -30, f32)
    bias, total = np.zeros_like(field), np.zeros(1)
    streams = np.zeros(1, np.uint64)
    logistic.reweigh_and_draw(field, old, bias, new, bias, streams, bias.copy(), total)
    assert total[0] == pytest.approx((old - new) * 5000 * np.log(2))


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_component_that_is_not_a_number_spoils_the_weight(nan):
    total, streams, labels = np.zeros(1), np.zeros(1, np.uint64), np.zeros(1, np.int64)
    fits, log_weights = np.array([[0, nan]]), np.zeros(2)
    components.reweigh_and_pick(fits, np.zeros((2, 2)), 0.5, 0.4, streams, labels, total)
    assert np.isnan(total[0])
    posterior = np.empty_like(fits)
    components.write_posterior(fits, log_weights, posterior)
    assert np.isnan(posterior).all()


def test_log_sums_of_extreme_terms():
    terms = np.array([[-np.inf, -np.inf], [-np.inf, -3], [-1e300, -2e300], [1e9, 1e9], [-1e9, 0]])
    out = np.empty(len(terms))
    write_log_sums(terms, out)
    np.testing.assert_allclose(out, np.logaddexp(*terms.T), rtol=0, atol=1e-6)


def test_softplus_sum_of_a_wide_row_does_not_overflow():
    total, zeros = np.zeros(1), np.zeros((1, 5000), f32)
    logistic.add_softplus(zeros, zeros, 1.0, total)
    assert total[0] == pytest.approx(5000 * np.log(2))


@pytest.mark.parametrize("width", [1, 7, 992, 5000])
@pytest.mark.parametrize("scale", [0, 1e-9, 1, 30, 1e4, 1e300])
def test_float64_softplus_sums_keep_their_precision(width, scale):
    field = scale * np.random.default_rng(0).standard_normal((200, width))
    exact = np.logaddexp(0, field).sum(axis=1)
    sums = logistic.softplus_sums(field, np.zeros(width))
    np.testing.assert_allclose(sums, exact, rtol=2e-14, atol=2e-15)


@pytest.mark.parametrize("dtype", [f32, float])
def test_one_bias_serves_all_the_units_of_a_softplus_sum(dtype):
    sums = logistic.softplus_sums(np.full((3, 50), -2, dtype), np.array([2]))
    np.testing.assert_allclose(sums, 50 * np.log(2), rtol=1e-6)


def test_float64_softplus_sums_of_what_is_not_finite():
    field = np.array([[np.nan, 1], [-np.nan, 1], [np.inf, 1], [-np.inf, 0]])
    sums = logistic.softplus_sums(field, np.zeros(2))
    np.testing.assert_allclose(sums, [np.nan, np.nan, np.inf, np.log(2)])


@pytest.mark.parametrize(
    "kernel",
    [
        logistic.activate,
        logistic.draw_binary,
        logistic.add_softplus,
        categorical.draw_one_hot,
        categorical.add_log_softmax_sums,
        categorical.write_softmaxes,
    ],
)
def test_huge_logits(kernel):
    field, *rest = arguments(4, 33, 1, 0)[kernel]
    assert_same_effect(kernel, (field * f32(1e30), *rest))


@pytest.mark.parametrize("draw", [gated.draw_gamma, gated.draw_gamma.twin])
def test_gamma_draws_follow_their_distribution(draw):
    """The kernel stops at the first accepted try, so the two use their streams differently."""
    shapes = np.array([0.1, 0.5, 1, 7], f32)
    rates, out = np.full((2, 20_000, 4), 2.5, f32)
    draw(shapes, rates, random.new_streams(np.random.default_rng(0), len(out)), out)
    for shape, column in zip(shapes, out.T, strict=True):
        assert stats.kstest(column, stats.gamma(shape, scale=0.4).cdf).pvalue > 1e-3


@pytest.mark.parametrize("width", [63, 100, 128, 129, 200, 293])
def test_gathering_covers_each_column_once(width):
    rng = np.random.default_rng(width)
    matrix = rng.standard_normal((40, width), f32)
    states, known = (rng.random((2, 90, 40)) < 0.2).astype(f32)
    assert_same_effect(gather.add_changes, (matrix, states, known, known @ matrix, False))


def test_draws_of_more_rows_than_lanes_equal_their_twins():
    for kernel in categorical.draw_one_hot, components.reweigh_and_pick, invert_in_place:
        assert_same_effect(kernel, arguments(150, 20, 3, 0)[kernel])
