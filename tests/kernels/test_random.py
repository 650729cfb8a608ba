import numpy as np
from scipy import stats

from skdbn._kernels.random import branch, content_seeds, draw_normal, new_streams, uniforms


def test_uniforms_are_uniform_and_uncorrelated_across_columns_rows_and_calls():
    streams = branch(np.arange(20, dtype=np.uint64), 20)
    u = np.stack([uniforms(streams, 100) for _ in range(25)]).astype(float)
    assert 0 < u.min() < u.max() < 1
    assert stats.kstest(u.ravel(), "uniform").pvalue > 1e-3
    for axis in range(3):
        for lag in (1, 2, 16):
            cells = (u * 16).astype(int) * 16 + (np.roll(u, lag, axis) * 16).astype(int)
            assert stats.chisquare(np.bincount(cells.ravel())).pvalue > 1e-4


def test_normals_are_normal():
    zeros, out = np.zeros((2, 2000, 200), np.float32)
    draw_normal(zeros, 1.0, zeros, new_streams(np.random.default_rng(0), 2000), out)
    assert stats.kstest(out.ravel(), "norm").pvalue > 1e-3
    assert abs(np.mean(out.astype(float) ** 4) - 3) < 4 * np.sqrt(96 / out.size)


def test_content_seeds_follow_values_and_their_order():
    rows = np.array([[0.0, 1.0], [1.0, 0.0], [-0.0, 1.0]])
    seeds = content_seeds(rows, 1)
    assert seeds[0] == seeds[2] != seeds[1]
    assert seeds[0] != content_seeds(rows, 2)[0]
