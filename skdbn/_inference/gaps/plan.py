"""Choose how each row's gaps are summed. The choice depends on the row and the model alone."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skdbn._inference.estimate import Effort
from skdbn._inference.gaps.annealed import Annealed
from skdbn._inference.gaps.exact import FillEnumeration, HiddenEnumeration
from skdbn._inference.gaps.target import Posterior, Target
from skdbn._inference.modes.search import ModeSearch
from skdbn._inference.posterior import FOR_GAPS, FOR_MEANS, suits_float32, with_chains
from skdbn._machines.clamping import given_gaps
from skdbn._mixtures.of_units import UnitMixture
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import BLOCK_ELEMENTS, CACHED_ELEMENTS, dense, map_rows, row_slices
from skdbn._runtime.gaps import SomeRows
from skdbn._units.base import count_states

# An enumeration may evaluate this many units for a row, which takes about as long as an estimate.
_LISTED_UNITS = 2**18
_FEWEST_LISTED = 256  # states, however large the machine
# In units of one filled row's cost
_SHARED_STATE_COST = 1 / 16  # of a hidden state whose terms all rows share
_SLICED_STATE_COST = 4
_LARGEST_TABLE = 2  # times the limit, for the shared terms themselves

_CHAINS_PER_CLUSTER = 2
_CHAINS_FOR_NOTHING = 1024  # where nothing is observed: all such rows share that mean
_N_CLUSTERS = 4, 16, 64  # or else all
_COVERED_SHARE = 0.999  # of the clusters' posterior, by those in a row's mixture


class Job(NamedTuple):
    """Some rows, and how to get their posterior from them and their streams."""

    rows: np.ndarray
    method: Callable[[np.ndarray, np.ndarray], Posterior]


class Planner:
    def __init__(self, target: Target, X: Any, counts: np.ndarray, n_draws: int) -> None:
        """`counts` are the rows' numbers of gaps. Each is to give `n_draws`, which may be 0."""
        self.target = target
        self.X = X
        self.counts = counts
        self.n_draws = n_draws
        self.width = sum(target.layer.machine.weights.shape)

    def jobs(self, index: np.ndarray) -> list[Job]:
        target = self.target
        index = index[np.argsort(self.counts[index], kind="stable")]
        n_bits = map_rows(target.n_open_bits, SomeRows(self.X, index), self.width)
        by_fills, by_hidden = self._enumerable(n_bits)
        jobs = []
        sizes = np.ceil(n_bits)
        for size in np.unique(sizes[by_fills]).tolist():
            method = partial(FillEnumeration, target)
            jobs += self._cut(index[by_fills & (sizes == size)], method, int(2**size))
        if by_hidden.any():
            n_states = int(count_states(target.layer.machine.hidden))
            n_own = n_states if target.layer.mixes_columns else 1 + n_states // (4 * self.width)
            jobs += self._cut(index[by_hidden], partial(HiddenEnumeration, target), n_own)
        if (is_left := ~(by_fills | by_hidden)).any():
            with single_threaded_blas():
                jobs += self._annealing_jobs(index[is_left])
        return jobs

    def _enumerable(self, n_bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tell for which rows to list the fills, of which there are 2**n_bits, or hidden states."""
        target = self.target
        machine = target.layer.machine
        if target.tilt and target.log_tilts is None:
            return n_bits < 0, n_bits < 0
        limit = np.inf if target.must_enumerate else max(_FEWEST_LISTED, _LISTED_UNITS / self.width)
        n_states = float(min(count_states(machine.hidden), 2**64))
        cost = n_states * (_SLICED_STATE_COST if target.layer.mixes_columns else _SHARED_STATE_COST)
        can_sum_hidden = machine.conditional.n_terms == 1
        can_sum_hidden &= cost <= limit and n_states <= _LARGEST_TABLE * limit
        fill_cost = max(1, n_states * _SHARED_STATE_COST) if target.tilt else 1
        by_fills = n_bits <= np.log2((cost if can_sum_hidden else limit) / fill_cost)
        return by_fills, ~by_fills & can_sum_hidden

    def _annealing_jobs(self, index: np.ndarray) -> Iterator[Job]:
        """Group the rows by the clusters that they leave open, and by the precision they need."""
        target = self.target
        exact = target.layer.machine
        clusters = self._clusters()
        n_clusters = len(clusters.fields)
        needed = np.empty(len(index), int)
        is_single = np.empty(len(index), bool)
        for part in row_slices(len(index), self._numbers(index, n_clusters), BLOCK_ELEMENTS):
            gaps = target.gaps(dense(self.X[index[part]]))
            shares = -np.sort(-np.exp(clusters.given(gaps).log_weights), axis=1)
            needed[part] = 1 + np.sum(shares.cumsum(axis=1) < _COVERED_SHARE, axis=1)
            is_single[part] = suits_float32(given_gaps(exact, gaps))
        options = np.minimum([*_N_CLUSTERS, n_clusters], n_clusters)
        sizes = options[np.searchsorted(options[:-1], needed)]
        kinds = np.column_stack([sizes, self.counts[index] == self.X.shape[1], is_single])
        centre = np.exp(clusters.log_weights) @ clusters.units.mean(clusters.fields)
        machines = exact, exact.working_copy()
        for size, is_empty, single in np.unique(kinds, axis=0).tolist():
            effort = self._effort(size, self.n_draws or is_empty * _CHAINS_FOR_NOTHING)
            method = partial(Annealed, target, machines[single], clusters, centre, size, effort)
            rows = index[(kinds == [size, is_empty, single]).all(axis=1)]
            # Few rows of a job need longer runs, and on few rows threads would queue for the GIL.
            yield from self._cut(rows, method, effort.first.n_chains, BLOCK_ELEMENTS)

    def _effort(self, n_clusters: int, n_wanted: int) -> Effort:
        usual = FOR_GAPS if self.target.is_scoring or n_wanted else FOR_MEANS
        effort = with_chains(usual, max(usual.first.n_chains, n_wanted))
        n_chains = max(effort.first.n_chains, _CHAINS_PER_CLUSTER * n_clusters)
        # The chains that only cover the clusters ask for no smaller error.
        return with_chains(effort, n_chains)._replace(tol=effort.tol)

    def _clusters(self) -> UnitMixture:
        """Return the data's clusters, and any heavy modes far from them."""
        rng = np.random.default_rng(self.target.seed)
        machine = self.target.layer.machine.working_copy()
        reference, clusters = self.target.references.both(machine, rng)
        return ModeSearch(machine.n_visible, rng).search_widely(machine, clusters, reference)

    def _numbers(self, index: np.ndarray, n_states: int) -> int:
        """Return how many numbers it takes to hold this many states of any of these rows."""
        return self.target.layer.numbers_per_row(int(self.counts[index].max()), n_states)

    def _cut(
        self,
        index: np.ndarray,
        method: Callable[..., Posterior],
        n_states: int,
        n_elements: int = CACHED_ELEMENTS,
    ) -> list[Job]:
        n_numbers = self._numbers(index, max(n_states, self.n_draws))
        half = (len(index) + 1) // 2 * n_numbers  # work for two threads
        parts = row_slices(len(index), n_numbers, min(n_elements, max(half, CACHED_ELEMENTS)))
        return [Job(index[part], method) for part in parts]
