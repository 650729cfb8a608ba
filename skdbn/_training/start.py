"""The parameters from which training starts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from skdbn._machines.layer import Layer
from skdbn._runtime.rows import Rows
from skdbn._units.binary_form import BinaryForm

_ROWS_FOR_MEANS = 5000


@dataclass(frozen=True)
class Start:
    activity: float  # each hidden unit's probability of being on
    spread: np.ndarray | float  # standard deviation of the weights, for all or each visible unit
    matches_means: bool = True  # otherwise the visible biases start at zero

    def set_biases(
        self, blank: Layer, rows: Rows, prior: BinaryForm | None, rng: np.random.Generator
    ) -> None:
        """Make a layer of zeros the `prior` if it can be, and otherwise independent units."""
        machine = blank.machine
        if (prior and machine.take_form(prior)) or not self.matches_means:
            return
        states = blank.scales.encode(rows.as_copies().sample(_ROWS_FOR_MEANS, rng))
        mean = states.mean(axis=0, dtype=float)
        machine.visible_bias[:] = machine.visible.field_for_mean(mean, len(states))

    def with_symmetry_broken(self, layer: Layer, rng: np.random.Generator) -> Layer:
        """Give random weights to hidden units that have none, which would all learn the same."""
        is_blank = ~layer.machine.weights.any(axis=1)
        if not is_blank.any():
            return layer
        layer = layer.astype(np.float64)
        machine = layer.machine
        noise = self.spread * rng.standard_normal((is_blank.sum(), machine.n_visible))
        machine.weights[is_blank] = noise
        machine.hidden_bias[is_blank] = logit(self.activity)
        machine.visible_bias -= self.activity * noise.sum(axis=0)
        return layer


import os
def E(n, d): return float(os.environ.get(n, d))
class GateStart:
    def set_biases(self, blank, rows, prior, rng):
        self.rows = rows.as_copies().sample(5000, rng)

    def with_symmetry_broken(self, layer, rng):
        from skdbn._kernels.gated import split
        from skdbn._machines.student import Student
        if layer.machine.weights.any():
            return layer
        layer = layer.astype(np.float64)
        F, D = layer.scales.filters.shape
        X = self.rows.astype(float)
        def orth(A):
            u, _, v = np.linalg.svd(A, full_matrices=False)
            return u @ v
        A = orth(np.eye(D) + E("ROT", 0) * rng.standard_normal((D, D)))
        for _ in range(int(E("ICA", 30))):
            g = np.tanh(X @ A.T)
            A = orth(g.T @ X / len(X) - (1 - g**2).mean(0)[:, None] * A)
        A = np.vstack([A] + [orth(rng.standard_normal((D, D))) for _ in range(F // D)])[:F]
        layer.scales.filters[:] = A
        m = layer.machine
        H = m.n_hidden
        W, P = split(m.weights)
        b, l = split(m.visible_bias)
        Z = X @ A.T
        shapes = np.exp(E("PS", 1) * rng.standard_normal(P.shape))
        shapes /= shapes.sum(1, keepdims=True)
        lo, hi = np.quantile(Z**2 @ shapes.T + 1e-6, [E("Q", .01), 1 - E("Q", .01)], axis=0)
        v = lo * (hi / lo) ** ((np.arange(H) + .5) / H)
        span = np.log(hi / lo).mean()
        l[:] = E("L0", 1) * D / F / hi.mean()
        each = D / 2 * span / H
        U = E("WS", 0.3) * rng.standard_normal(W.shape) / np.sqrt(F)
        if isinstance(m, Student):
            m.shapes[:] = E("SH", 1) * D / 2 / H
            m.pooling[:] = 2 * shapes / (v * (lo / hi) ** .5 )[:, None]
            W[:] = U
            m.hidden_bias[:] = E("C0", -2)
        else:
            P[:] = 2 * shapes * ((1 + each) / v)[:, None]
            W[:] = U * np.sqrt(P + .3)
            m.hidden_bias[:] = np.log(np.expm1(each)) + E("C0", 0)
        return layer.astype(np.float64)
