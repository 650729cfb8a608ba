"""Fill gaps with a weighted mean of several models' answers: stacking (Wolpert, 1992).

Rows hold numbers and labels' codes, with NaN in each gap. `_stacking.py` fits the parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdbn._data.steps import Grid
from skdbn._estimator.base import model_of
from skdbn._estimator.imputing import with_draws
from skdbn._inference.gaps.quick import N_CHAINS
from skdbn._inference.weights import picks
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.records import Record
from skdbn.impute._gaussians import GaussianFiller, Relations
from skdbn.impute._guesses import Entries, guess_of

# Models that only temper a mean have too wide a spread, so draws favour the leading ones.
_FAVOUR = 4


@dataclass(frozen=True, eq=False)
class Scales(Record):
    """What the training rows show of the columns. The arrays are of the numeric ones."""

    n_labels: np.ndarray  # of every column; 0 if it is numeric
    centre: np.ndarray
    scale: np.ndarray
    extremes: np.ndarray  # (2, numeric columns)
    fences: np.ndarray  # likewise: beyond them, a cell is taken for a slip of the pen
    grids: list[Grid]
    indicators: np.ndarray  # the entries of the labels that the Gaussians take as columns

    @cached_property
    def entries(self) -> Entries:
        return Entries(self.n_labels)

    def trusted(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows with gaps in place of stray numbers and unseen labels."""
        limits = np.array([np.zeros(len(self.n_labels)), self.n_labels - 1])
        limits[:, self.entries.numeric] = self.fences
        return np.where((rows < limits[0]) | (rows > limits[1]), np.nan, rows)

    def standard(self, rows: np.ndarray) -> np.ndarray:
        return (rows[:, self.entries.numeric] - self.centre) / self.scale

    def for_gaussians(self, rows: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Return standardised numbers with their gaps, and the `guess` of the common labels."""
        return np.hstack([self.standard(rows), guess[:, self.indicators]])

    def numbers(self, standard: np.ndarray) -> np.ndarray:
        return standard[:, : len(self.centre)] * self.scale + self.centre


@dataclass(frozen=True, eq=False)
class Team(Record):
    """A fitted model of each kind."""

    of_cells: list[Any]  # estimators
    gaussians: list[GaussianFiller]

    def guesses(self, rows: np.ndarray, scales: Scales) -> np.ndarray:
        """Return the shape (kinds, rows, entries). The Gaussians take the others' labels."""
        guesses = [guess_of(model, rows, scales.entries) for model in self.of_cells]
        mean = np.mean(guesses, axis=0)
        for gaussian in self.gaussians:
            guesses.append(with_numbers_of(gaussian, rows, mean, scales))
        return np.array(guesses)


def with_numbers_of(
    gaussian: GaussianFiller, rows: np.ndarray, guess: np.ndarray, scales: Scales
) -> np.ndarray:
    numbers = scales.numbers(gaussian.filled(scales.for_gaussians(rows, guess)))
    guess = guess.copy()
    guess[:, scales.entries.firsts[scales.entries.numeric]] = np.clip(numbers, *scales.extremes)
    return guess


@dataclass(frozen=True, eq=False)
class Blend(Record):
    scales: Scales
    teams: list[Team]  # which count alike
    weights: np.ndarray  # (kinds, columns)
    relations: Relations | None

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the rows with means, or likeliest labels, in their gaps."""
        entries = self.scales.entries
        weights = self.weights[:, None, entries.columns] / len(self.teams)
        filled = values.copy()
        index = np.flatnonzero(np.isnan(values).any(axis=1))
        n_states = int(self.teams[0].of_cells[0].record_.schema.coding.n_codes.sum())
        for part in row_slices(len(index), N_CHAINS * n_states):
            rows = self.scales.trusted(values[index[part]])
            guess = sum(np.sum(weights * t.guesses(rows, self.scales), axis=0) for t in self.teams)
            filled[index[part]] = self.related(rows, entries.rows(np.asarray(guess)))
        return np.where(np.isnan(values), filled, values)

    def draws(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each row's gaps together, from one model that is picked by the gaps' weights."""
        scales = self.scales
        rows = scales.trusted(values)
        index = np.flatnonzero(np.isnan(values).any(axis=1))
        shares = (np.isnan(rows[index]) @ self.weights.T) ** _FAVOUR
        kinds = picks(shares / shares.sum(axis=1, keepdims=True), rng.random((len(index), 1)))[:, 0]
        team = self.teams[rng.integers(len(self.teams))]
        filled = values.copy()
        for kind in np.unique(kinds).tolist():
            own = index[kinds == kind]
            n_cell_kinds = len(team.of_cells)
            model = team.of_cells[kind if kind < n_cell_kinds else 0]
            drawn = with_draws(model_of(model), rows[own], 1, rng)[0]
            if kind >= n_cell_kinds:
                given = scales.for_gaussians(rows[own], scales.entries.of(drawn))
                numbers = scales.numbers(team.gaussians[kind - n_cell_kinds].filled(given, rng))
                drawn[:, scales.entries.numeric] = np.clip(numbers, *scales.extremes)
            filled[own] = self.related(rows[own], drawn, rng)
        for column, grid in zip(scales.entries.numeric, scales.grids, strict=True):
            filled[index, column] = grid.values(grid.index(filled[index, column]))
        return np.where(np.isnan(values), filled, values)

    def related(
        self, rows: np.ndarray, filled: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Keep the fills within their columns' ranges, which only a relation may overrule."""
        scales, numeric = self.scales, self.scales.entries.numeric
        filled = np.where(np.isnan(rows), filled, rows)
        is_gap = np.isnan(rows[:, numeric])
        numbers = filled[:, numeric]
        filled[:, numeric] = np.where(is_gap, np.clip(numbers, *scales.extremes), numbers)
        if self.relations:
            moved = scales.numbers(self.relations.obeyed(scales.standard(filled), is_gap, rng))
            low, high = scales.extremes
            signs = np.where(low < 0, -np.inf, 0), np.where(high > 0, np.inf, 0)
            filled[:, numeric] = np.where(is_gap, np.clip(moved, *signs), numbers)
        return filled
