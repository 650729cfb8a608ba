"""What the baselines have learned, and how each scores a block, fills its gaps and draws one.

A record holds the public attributes, which the user may edit. The mixtures' `mixture` checks them,
and returns the parameters in the coordinates that EM works in.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._data.schema import Batch, Schema
from skdbn._estimator.attributes import probabilities
from skdbn._estimator.base import Model
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.scores import without_sampling
from skdbn._mixtures.em import to_posterior
from skdbn._runtime.blocks import dense, map_rows, row_slices
from skdbn._runtime.gaps import Answers, SomeRows, gap_counts
from skdbn._runtime.records import Record

BlockMap = Callable[[Any], np.ndarray]

_SORTED_ROWS = 2**16  # at once, by their numbers of gaps, so that a block needs little padding


@dataclass(frozen=True, eq=False, kw_only=True)
class BaselineRecord(Record, ABC):
    schema: Schema
    n_iter: int = 0
    converged: bool = False

    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers the work on one row holds at once."""

    @abstractmethod
    def draw(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Draw a block of rows."""

    def map_blocks(self, function: BlockMap, values: Any) -> np.ndarray:
        return map_rows(function, values, self.width)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureRecord(BaselineRecord):
    weights: np.ndarray  # (components,)

    @abstractmethod
    def mixture(self) -> Any: ...

    @abstractmethod
    def log_joint(self) -> BlockMap:
        """Return the map from a block to log p(component, row), of shape (components, rows)."""

    @abstractmethod
    def mean_rows(self) -> BlockMap:
        """Return the map from a block with gaps to its conditional means."""

    @abstractmethod
    def drawn_rows(self, n_draws: int, rng: np.random.Generator) -> BlockMap:
        """Return the map from a block with gaps to draws of shape (rows, draws, features)."""

    @abstractmethod
    def n_component_parameters(self) -> float:
        """Return the number of free parameters of all components together, without `weights`."""

    @property
    def width(self) -> int:
        return len(self.weights) + self.schema.n_features

    def gap_width(self, n_gaps: int) -> int:
        """As `width`, for a row with this many gaps."""
        return self.width + self.schema.n_features

    def _checked_weights(self, n_components: int) -> np.ndarray:
        return probabilities("weights_", self.weights, (n_components,))

    def _draw_components(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.weights), n_rows, p=self.weights)

    def model(self, options: Any) -> "FittedMixture":
        return FittedMixture(self, options)


class FittedMixture(Model):
    record: MixtureRecord

    def read(self, X: Any, *, scoring: bool = False) -> Batch:
        """Rows of bits are rounded whatever is asked of them."""
        return super().read(X, scoring=True)

    def relative_likelihood(self, values: np.ndarray) -> LikelihoodEstimate:
        log_joint = self.record.log_joint()
        scores = self.record.map_blocks(lambda block: to_posterior(log_joint(block)), values)
        return without_sampling(scores, values.shape[1])

    def conditional_means(self, values: Any) -> Answers:
        return self._answers(self.record.mean_rows(), values, 1)

    def conditional_draws(self, values: Any, n_draws: int, rng: np.random.Generator) -> Answers:
        return self._answers(self.record.drawn_rows(n_draws, rng), values, n_draws)

    def _answers(self, function: BlockMap, rows: Any, n_each: int) -> Answers:
        """Apply `function`, which makes `n_each` rows of each, to the rows that have gaps."""
        for stretch in row_slices(rows.shape[0], 1, _SORTED_ROWS):
            counts = gap_counts(SomeRows(rows, np.arange(stretch.start, stretch.stop)))
            order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
            index = stretch.start + order
            most = int(counts.max())
            width = self.record.gap_width(most) + n_each * (rows.shape[1] + most**2)
            for part in row_slices(len(index), width):
                yield index[part], function(dense(rows[index[part]]))
