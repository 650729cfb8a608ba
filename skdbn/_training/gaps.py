"""Train on rows with gaps, by stochastic approximation EM (Delyon, Lavielle and Moulines, 1999).

The gradient of the observed cells' likelihood is the complete rows' gradient, averaged over the
gaps given those cells. So each row keeps a chain over its gaps, which takes a few Gibbs steps under
the current layer before the row enters a batch. Nothing is ever scored on what those chains hold.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._codecs.linear import Whitener
from skdbn._inference.mean_field import N_ROUGH_CHAINS, rough_log_sums
from skdbn._inference.proposal import independence_step
from skdbn._kernels.random import new_streams
from skdbn._machines.clamping import given_gaps
from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import MAX_CLUSTERED_ROWS, UnitMixture
from skdbn._runtime.blocks import CACHED_ELEMENTS, dense, row_slices
from skdbn._runtime.gaps import gap_counts
from skdbn._runtime.rows import Rows
from skdbn._training.guide import Guide, fit_guide
from skdbn._training.jumping import IndependenceSampler
from skdbn._units.base import draw_under

_STEPS_PER_BATCH = 2
_SETTLING_STEPS = 8  # of chains that are new to a trained layer
_ROWS_FOR_MEANS = 5000


class CompletedRows:
    """`X`, with the state of a chain in each gap. Only the gaps take memory."""

    def __init__(self, X: Any, rng: np.random.Generator) -> None:
        self.X = X
        self.rng = rng
        self.shape = X.shape
        self.dtype = np.dtype(np.float64)
        self.counts = gap_counts(X)
        self.guide: Guide | None = None  # which fills the gaps until training dismisses it
        self._blank: Layer | None = None
        self._layer: Layer | None = None
        self._jumping: IndependenceSampler | None = None
        self._ends = np.cumsum(self.counts, dtype=np.int64)
        self._fills = np.empty(self._ends[-1])

    @property
    def share(self) -> float:
        """Of the cells, that are gaps."""
        return len(self._fills) / (self.shape[0] * self.shape[1])

    def follow(self, layer: Layer, jumping: IndependenceSampler | None) -> None:
        """Move the chains under this float32 layer, which training changes in place."""
        self._layer = layer
        # Where columns are mixed, each cluster would cost each row a linear solve.
        self._jumping = None if layer.mixes_columns else jumping

    def start_blank(self, blank: Layer) -> None:
        """Draw the gaps from about the model at which training starts."""
        whitener = blank.standardiser
        if isinstance(whitener, Whitener):
            for index in self._blocks(blank, np.arange(self.shape[0]), 1):
                slices = whitener.slices(dense(self.X[index]))
                u = self.rng.standard_normal(slices.is_free.shape)[:, None]
                self._keep(index, whitener.decode(slices.points(u)[:, 0]))
            return
        self._blank = blank
        units = blank.machine.visible
        states = blank.codec.encode(dense(Rows.of(self.X).sample(_ROWS_FOR_MEANS, self.rng)))
        mean = np.nansum(states, axis=0) / np.maximum(np.isfinite(states).sum(axis=0), 1)
        field = units.field_for_mean(mean, len(states))[None]
        for index in self._blocks(blank, np.arange(self.shape[0]), 1):
            drawn = draw_under(units, field, new_streams(self.rng, len(index)))
            self._keep(index, blank.codec.decode(drawn))

    def find_guide(self, training: Rows) -> None:
        """Fit a guide to the training rows among these, if their layer is still blank."""
        if self._blank:
            sample = dense(self.X[training.sample_index(MAX_CLUSTERED_ROWS, self.rng)])
            self.guide = fit_guide(self._blank, sample, self.rng)
            self.advance(np.arange(self.shape[0]))

    def _draw_from(self, guide: Guide, index: np.ndarray) -> None:
        layer, mixture = guide
        for part in self._blocks(layer, index, 1):
            gaps = layer.gaps(dense(self.X[part]))
            free = mixture.given(gaps).sample(new_streams(self.rng, len(part)))
            self._keep(part, layer.codec.decode(gaps.known[:, 0] + free))

    def start_trained(self, layer: Layer, clusters: UnitMixture) -> None:
        """Draw the gaps from the clusters, given the other cells, and settle them in."""
        layer = layer.working_copy()
        self.follow(layer, None)
        for index in self._blocks(layer, np.arange(self.shape[0]), len(clusters.fields)):
            gaps = layer.gaps(dense(self.X[index]))
            streams = new_streams(self.rng, len(index))
            machine = layer.machine.condition(given_gaps(layer.machine, gaps))
            chains = machine.chains(clusters.given(gaps).sample(streams), streams)
            chains.run(_SETTLING_STEPS)
            self._keep(index, layer.codec.decode(gaps.known[:, 0] + chains.visible))

    def _blocks(self, layer: Layer, index: np.ndarray, n_states: int) -> list[np.ndarray]:
        """Cut the rows of `index` that have gaps into blocks that have about equally many."""
        index = np.unique(index[self.counts[index] > 0])
        index = index[np.argsort(self.counts[index], kind="stable")]
        width = layer.numbers_per_row(int(self.counts[index].max(initial=0)), n_states)
        return [index[part] for part in row_slices(len(index), width, CACHED_ELEMENTS)]

    def _places(self, index: np.ndarray) -> np.ndarray:
        """Return where the gaps of these rows are kept."""
        counts = self.counts[index]
        return np.arange(counts.sum()) + np.repeat(self._ends[index] - np.cumsum(counts), counts)

    def _keep(self, index: np.ndarray, rows: np.ndarray) -> None:
        gaps = np.flatnonzero(np.isnan(dense(self.X[index], None)))  # a mask is far slower
        self._fills[self._places(index)] = rows.take(gaps)

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        rows = dense(self.X[index])
        rows.put(np.flatnonzero(np.isnan(rows)), self._fills[self._places(index)])
        return rows

    def advance(self, index: np.ndarray) -> None:
        """Move the chains of these rows: the E step."""
        layer = self._layer
        mixture = self._jumping.mixture if self._jumping else None
        if self.guide:
            self._draw_from(self.guide, index)
        elif layer and all(np.isfinite(values).all() for values in layer.parameters().values()):
            for part in self._blocks(layer, index, 1):
                gaps = layer.gaps(dense(self.X[part]))
                known = gaps.known[:, 0]
                machine = layer.machine.condition(given_gaps(layer.machine, gaps))
                free = layer.codec.encode(self[part]) - known
                chains = machine.chains(free, new_streams(self.rng, len(part)))
                if mixture:
                    independence_step(chains, mixture.given(gaps))
                chains.run(_STEPS_PER_BATCH)
                self._keep(part, layer.codec.decode(known + chains.visible))

    def log_sums(self, layer: Layer, index: np.ndarray) -> np.ndarray:
        """Estimate log p* of the observed cells, with the same random numbers at each call."""
        machine = layer.machine
        scores = np.empty(self.shape[0])
        whole = index[self.counts[index] == 0]
        scores[whole] = machine.log_marginal(layer.codec.encode(self[whole]))
        rng = np.random.default_rng(0)
        for part in self._blocks(layer, index, N_ROUGH_CHAINS):
            gaps = layer.gaps(dense(self.X[part]))
            given = given_gaps(machine, gaps)
            starts = layer.codec.encode(self[part])[:, None] - gaps.known
            scores[part] = rough_log_sums(machine.condition(given), starts, rng) + given.constant
        return scores[index]


@dataclass(frozen=True)
class Watched:
    """The rows on which a fit with gaps is watched, by their numbers."""

    rows: Rows
    train: np.ndarray
    held_out: np.ndarray | None

    def log_sums(self, layer: Layer) -> list[np.ndarray]:
        """Return log p* for the training rows, and for the held-out ones."""
        assert self.held_out is not None
        if isinstance(self.rows.data, CompletedRows):
            self.rows.data.advance(self.held_out)  # no batch moves their chains
        return [self.rows.missing.log_sums(layer, index) for index in (self.train, self.held_out)]
