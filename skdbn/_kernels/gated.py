"""Loops for Gaussian units whose field also sets their precision, and for gamma gates.

A state is (z, -z**2 / 2), and a field is (h, precision), each as two halves of a row.
"""

from typing import Any

import numpy as np

from skdbn._kernels.compile import helper, kernel
from skdbn._kernels.random import (
    next_key,
    normal,
    normals,
    spread,
    uniform,
    uniforms,
)
from skdbn._kernels.scalar import exp, f32, log

# A field whose precision is not positive has no distribution. The search for far modes tries such
# fields, and gets states far out.
_PRECISION_IF_NONE = 0.01
_MIN_ROW_WIDTH = 32  # a narrower row does not fill the vectors, so normals go down the columns
_LANES = 64  # rows that are factorised side by side, so that the loops vectorise within the cache
_LEAST_PIVOT = 1e-7  # as a share of the diagonal: what float32 can resolve
_MAX_TRIES = 12  # at a gamma variate; each succeeds at least 95 times in 100


def split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the two halves of states or fields."""
    half = values.shape[-1] // 2
    return values[..., :half], values[..., half:]


def with_squares(outputs: np.ndarray) -> np.ndarray:
    """Return the states that have these values of z."""
    return np.concatenate([outputs, outputs * outputs / -2], axis=-1)


def positive(precision: np.ndarray) -> np.ndarray:
    return np.where(precision > 0, precision, _PRECISION_IF_NONE)


@helper
def _positive(precision: Any) -> Any:
    return precision if precision > f32(0) else f32(_PRECISION_IF_NONE)


def _draw_outputs(
    drive: np.ndarray, scale: float, bias: np.ndarray, streams: np.ndarray, out: np.ndarray
) -> None:
    linear, precision = split(scale * drive + spread(bias, len(out)))
    variance = 1 / positive(precision)
    out[:] = with_squares(variance * linear + np.sqrt(variance) * normals(streams, linear.shape[1]))


@kernel(_draw_outputs)
def draw_outputs(
    drive: np.ndarray, scale: float, bias: np.ndarray, streams: np.ndarray, out: np.ndarray
) -> None:
    """Draw independent z under the field `scale * drive + bias`."""
    n_rows = len(out)
    half = out.shape[1] // 2
    share = n_rows // len(bias)
    keys = np.empty((2, n_rows), np.uint64)
    for row in range(n_rows):
        keys[0, row] = next_key(streams, row)
        keys[1, row] = next_key(streams, row)
    if half >= _MIN_ROW_WIDTH:
        for row in range(n_rows):
            first, second, group = keys[0, row], keys[1, row], row // share
            for j in range(half):
                k = np.uint64(half + j)
                variance = f32(1) / _positive(f32(scale) * drive[row, k] + bias[group, k])
                mean = variance * (f32(scale) * drive[row, j] + bias[group, j])
                out[row, j] = mean + np.sqrt(variance) * normal(first, second, j)
            for j in range(half):
                out[row, np.uint64(half + j)] = f32(-0.5) * out[row, j] * out[row, j]
        return
    linear = np.empty(n_rows, np.float32)
    precision = np.empty(n_rows, np.float32)
    noise = np.empty(n_rows, np.float32)
    for j in range(half):
        for row in range(n_rows):
            group = row // share if len(bias) > 1 else 0
            linear[row] = f32(scale) * drive[row, j] + bias[group, j]
            precision[row] = f32(scale) * drive[row, half + j] + bias[group, half + j]
        for row in range(n_rows):
            variance = f32(1) / _positive(precision[row])
            deviate = normal(keys[0, row], keys[1, row], j)
            noise[row] = variance * linear[row] + np.sqrt(variance) * deviate
        for row in range(n_rows):
            out[row, j] = noise[row]
            out[row, half + j] = f32(-0.5) * noise[row] * noise[row]


def _add_log_integrals(field: np.ndarray, total: np.ndarray) -> None:
    linear, precision = split(field)
    precision = positive(precision)
    total += (linear * linear / precision - np.log(precision)).sum(axis=1, dtype=float) / 2


@kernel(_add_log_integrals)
def add_log_integrals(field: np.ndarray, total: np.ndarray) -> None:
    """Add each row's log integral over independent z, less log(2 pi) / 2 for each."""
    half = field.shape[1] // 2
    for row in range(len(field)):
        twice = f32(0)
        for j in range(half):
            precision = _positive(field[row, half + j])
            twice += field[row, j] * field[row, j] / precision - log(precision)
        total[row] += twice / 2


def unpacked(packed: np.ndarray, width: int) -> np.ndarray:
    """Return symmetric matrices, from their lower triangles as columns."""
    rows, columns = np.tril_indices(width)
    matrices = np.empty((packed.shape[1], width, width), packed.dtype)
    matrices[:, rows, columns] = matrices[:, columns, rows] = packed.T
    return matrices


def _solve_gaussians(
    packed: np.ndarray, linear: np.ndarray, noise: np.ndarray, total: np.ndarray
) -> None:
    roots = np.linalg.cholesky(unpacked(packed.astype(float), len(linear)))
    half_way = np.linalg.solve(roots, linear.T[..., None])
    total += np.square(half_way).sum(axis=(1, 2)) / 2
    total -= np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
    if len(noise):
        noise[:] = np.linalg.solve(roots.swapaxes(1, 2), half_way + noise.T[..., None])[..., 0].T


@kernel(_solve_gaussians)
def solve_gaussians(
    packed: np.ndarray, linear: np.ndarray, noise: np.ndarray, total: np.ndarray
) -> None:
    """Factorise one Gaussian for each column, given its precision's lower triangle and its h.

    Add its log integral to `total`, as `add_log_integrals` does. Turn standard normal `noise` into
    a draw, unless that has no rows.
    """
    width, n_columns = linear.shape
    root = np.zeros((len(packed) + width, _LANES), np.float32)  # with h as one more row
    inverse = np.zeros((width, _LANES), np.float32)
    rest = np.zeros(_LANES, np.float32)
    solved = len(packed)
    for first in range(0, n_columns, _LANES):
        n = min(_LANES, n_columns - first)
        for p in range(width + 1):
            own = p * (p + 1) // 2
            for q in range(min(p + 1, width)):
                other = q * (q + 1) // 2
                given = packed[own + q, first:] if p < width else linear[q, first:]
                for lane in range(n):
                    rest[lane] = given[lane]
                _subtract_products(root, own, other, q, n, rest)
                if p == q:
                    for lane in range(n):
                        pivot = max(rest[lane], f32(_LEAST_PIVOT) * given[lane])
                        inverse[p, lane] = f32(1) / np.sqrt(pivot)
                else:
                    for lane in range(n):
                        root[own + q, lane] = rest[lane] * inverse[q, lane]
        rest[:] = 0
        for p in range(width):
            for lane in range(n):
                rest[lane] += f32(0.5) * root[solved + p, lane] ** 2 + log(inverse[p, lane])
        for lane in range(n):
            total[first + lane] += rest[lane]
        for p in range(len(noise) - 1, -1, -1):
            drawn = noise[p, first:]
            for lane in range(n):
                rest[lane] = (root[solved + p, lane] + drawn[lane]) * inverse[p, lane]
            for lane in range(n):
                drawn[lane] = rest[lane]
            own = p * (p + 1) // 2
            for q in range(p):
                target = root[solved + q]
                factor = root[own + q]
                for lane in range(n):
                    target[lane] -= factor[lane] * rest[lane]


@helper
def _subtract_products(root: Any, a: Any, b: Any, count: Any, n: Any, rest: Any) -> None:
    """Subtract the products of `count` rows from `a` on and from `b` on, four at a time."""
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for k in range(0, count - 3, 4):
        i, j = np.uint64(a + k), np.uint64(b + k)
        for lane in range(n):
            near = root[i, lane] * root[j, lane] + root[i + one, lane] * root[j + one, lane]
            far = root[i + two, lane] * root[j + two, lane]
            rest[lane] -= near + far + root[i + three, lane] * root[j + three, lane]
    for k in range(count - count % 4, count):
        i, j = np.uint64(a + k), np.uint64(b + k)
        for lane in range(n):
            rest[lane] -= root[i, lane] * root[j, lane]


def _draw_gamma(
    shapes: np.ndarray, rates: np.ndarray, streams: np.ndarray, out: np.ndarray
) -> None:
    n_rows, width = out.shape
    deviates = normals(streams, _MAX_TRIES * width).reshape(n_rows, _MAX_TRIES, width)
    levels = uniforms(streams, _MAX_TRIES * width).reshape(deviates.shape)
    d = shapes + 2 / 3
    cubes = np.maximum(1 + deviates / np.sqrt(9 * d), 0) ** 3
    with np.errstate(divide="ignore"):
        accepted = np.log(levels) < deviates**2 / 2 + d * (1 - cubes + np.log(cubes))
        shrink = uniforms(streams, width) ** (1 / shapes)
    first = np.take_along_axis(cubes, accepted.argmax(axis=1)[:, None], axis=1)[:, 0]
    out[:] = d * first * shrink / rates


@helper
def _try_gamma(d: Any, c: Any, first: Any, second: Any, third: Any, column: Any) -> Any:
    """Return a variate, or 0 if the try is rejected."""
    deviate = normal(first, second, column)
    base = max(f32(1) + c * deviate, f32(1e-10))
    cube = base * base * base
    bound = f32(0.5) * deviate * deviate + d * (f32(1) - cube + log(cube))
    return d * cube if log(uniform(third, column)) < bound else f32(0)


@kernel(_draw_gamma)
def draw_gamma(shapes: np.ndarray, rates: np.ndarray, streams: np.ndarray, out: np.ndarray) -> None:
    """Draw gamma variates with a shape for each column, by Marsaglia and Tsang's method (2000).

    That needs a shape of at least 1, so it draws at shape + 1 and shrinks the result.
    """
    width = out.shape[1]
    d = shapes + f32(2 / 3)
    c = f32(1) / np.sqrt(f32(9) * d)
    for row in range(len(out)):
        first = next_key(streams, row)
        second = next_key(streams, row)
        third = next_key(streams, row)
        fourth = next_key(streams, row)
        for j in range(width):
            out[row, j] = _try_gamma(d[j], c[j], first, second, third, j)
        for j in range(width):
            tries = 1
            while out[row, j] == 0 and tries < _MAX_TRIES:
                out[row, j] = _try_gamma(d[j], c[j], first, second, third, tries * width + j)
                tries += 1
        for j in range(width):
            out[row, j] *= exp(log(uniform(fourth, j)) / shapes[j]) / rates[row, j]
