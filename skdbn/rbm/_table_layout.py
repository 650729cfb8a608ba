"""Where a table's columns lie in the public parameters, and in the states of a machine.

The public parameters go unit by unit, with an entry for each label, cell or state of a tie, or for
a Gaussian column. A state holds the Gaussian columns first, and then a one-hot group for each other
unit, which ends in the rare state if the unit has one.
"""

from functools import cached_property

import numpy as np
from scipy.special import logit

from skdbn._codecs.base import Codec, Columns
from skdbn._codecs.discrete import OneHot
from skdbn._codecs.table import Table
from skdbn._data.coding import Coding
from skdbn._data.revision import descents
from skdbn._runtime.blocks import consecutive_slices
from skdbn._units.base import Units
from skdbn._units.categorical import Categorical
from skdbn._units.gaussian import Gaussian
from skdbn._units.side_by_side import side_by_side


class TableLayout:
    def __init__(self, coding: Coding) -> None:
        self.coding = coding
        self.is_discrete = coding.n_codes > 0  # for each unit
        self.real_columns = coding.heads[~self.is_discrete]
        self.entries = Categorical(np.maximum(coding.n_labels, 1))  # as groups, one for each unit
        self._potts = Categorical(coding.n_codes[self.is_discrete])

    @cached_property
    def units(self) -> Units:
        return side_by_side([Gaussian(len(self.real_columns)), self._potts])

    def codec(self, of_real_columns: Codec) -> Codec:
        codec = OneHot(self._potts) if self.is_discrete.any() else of_real_columns
        if len(self.real_columns) and self.is_discrete.any():
            places = consecutive_slices([len(self.real_columns), self._potts.width])
            columns = np.flatnonzero(~self.is_discrete), np.flatnonzero(self.is_discrete)
            codec = Columns((of_real_columns, codec), columns, tuple(places))
        return codec if self.coding.is_plain else Table(self.coding, codec, self.first_states)

    @cached_property
    def first_states(self) -> np.ndarray:
        """Where each unit starts in a state."""
        first = np.empty(len(self.entries.sizes), int)
        first[~self.is_discrete] = np.arange(len(self.real_columns))
        first[self.is_discrete] = len(self.real_columns) + self._potts.edges[:-1]
        return first

    @property
    def rare_states(self) -> np.ndarray:
        return (self.first_states + self.coding.n_labels)[self.coding.is_open]

    @cached_property
    def public_states(self) -> np.ndarray:
        """The state that stands for each entry."""
        shifts = self.first_states - self.entries.edges[:-1]
        return np.arange(self.entries.width) + np.repeat(shifts, self.entries.sizes)

    def sources(self, old: "TableLayout") -> tuple[np.ndarray, np.ndarray]:
        """Return the `old` state that each entry takes after, or -1, and the change of its bias."""
        found = descents(old.coding, self.coding)
        states = [own - 1 if u is None else old.first_states[u] + own for u, own, _ in found]
        return np.concatenate(states), np.concatenate([own.log_factors for own in found])

    def column_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over each column's labels, along the last axis; 0 for a real column."""
        return self.entries.sums(values) / self.entries.sizes * self.is_discrete

    def in_zero_sum_gauge(
        self, weights: np.ndarray, hidden_bias: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move what all labels of a column share to the hidden biases. The energy stays."""
        shared = self.column_means(weights)
        centred = weights - np.repeat(shared, self.entries.sizes, axis=1)
        return centred, hidden_bias + shared.sum(axis=1)

    def with_rare_states(
        self, weights: np.ndarray, bias: np.ndarray, shares: np.ndarray, rare_share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return public weights and visible biases in the order of a state.

        For any `shares` q of a column's labels, log sum exp(field) >= q . field + entropy(q). A
        rare state's field is that bound plus the logit of `rare_share`, so it stays rarer than that
        under every hidden state. With q near the labels' frequencies, it says little about them.
        """
        is_open = self.coding.is_open
        all_biases = np.empty(self.units.width)
        all_biases[self.public_states] = bias
        bounds = self.entries.sums(shares * (bias - np.log(shares)))[is_open]
        all_biases[self.rare_states] = bounds + logit(rare_share)
        return self.by_state(weights, shares), all_biases

    def by_state(self, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Do `with_rare_states` for the weights alone."""
        result = np.empty((len(weights), self.units.width))
        result[:, self.public_states] = weights
        result[:, self.rare_states] = self.entries.sums(shares * weights)[:, self.coding.is_open]
        return result
