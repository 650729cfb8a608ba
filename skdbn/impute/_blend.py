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
class ColumnFacts(Record):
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

    def for_gaussians(self, rows: np.ndarray) -> np.ndarray:
        """Return the standardised numbers, and then the indicators."""
        return np.hstack([self.standard(rows), self.entries.of(rows)[:, self.indicators]])

    def numbers(self, standard: np.ndarray) -> np.ndarray:
        return standard[:, : len(self.centre)] * self.scale + self.centre


@dataclass(frozen=True, eq=False)
class Team(Record):
    """A fitted model of each kind."""

    of_cells: list[Any]  # estimators
    gaussians: list[GaussianFiller]

    def guesses(self, rows: np.ndarray, facts: ColumnFacts) -> np.ndarray:
        """Return an array of shape (kinds, rows, entries)."""
        guesses = [guess_of(model, rows, facts.entries) for model in self.of_cells]
        given = facts.for_gaussians(rows)
        return np.array(
            guesses + [_guess(g.filled(given), guesses[0], facts) for g in self.gaussians]
        )


def _guess(filled: np.ndarray, other: np.ndarray, facts: ColumnFacts) -> np.ndarray:
    """Return a Gaussian's guess. Labels without an indicator share the rest as in the `other`."""
    entries = facts.entries

    def totals(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, entries.firsts, axis=1)[:, entries.columns]

    guess, rest = np.zeros_like(other), np.abs(other) + np.finfo(np.float32).tiny
    guess[:, facts.indicators] = np.clip(filled[:, len(facts.centre) :], 0, 1)
    rest[:, facts.indicators] = 0
    guess += rest / totals(rest) * np.maximum(1 - totals(guess), 0)
    guess /= totals(guess)
    guess[:, entries.firsts[entries.numeric]] = np.clip(facts.numbers(filled), *facts.extremes)
    return guess


@dataclass(frozen=True, eq=False)
class Blend(Record):
    facts: ColumnFacts
    teams: list[Team]  # which count alike
    weights: np.ndarray  # (kinds, columns)
    relations: Relations | None

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the rows with means, or likeliest labels, in their gaps."""
        entries = self.facts.entries
        weights = self.weights[:, None, entries.columns] / len(self.teams)
        filled = values.copy()
        index = np.flatnonzero(np.isnan(values).any(axis=1))
        n_states = int(self.teams[0].of_cells[0].record_.schema.coding.n_codes.sum())
        for part in row_slices(len(index), N_CHAINS * n_states):
            rows = self.facts.trusted(values[index[part]])
            guess = sum(np.sum(weights * t.guesses(rows, self.facts), axis=0) for t in self.teams)
            filled[index[part]] = self.related(rows, entries.rows(np.asarray(guess)))
        return np.where(np.isnan(values), filled, values)

    def draws(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each row's gaps together, from one model that is picked by the gaps' weights."""
        facts = self.facts
        rows = facts.trusted(values)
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
                is_number = facts.n_labels == 0
                given = facts.for_gaussians(np.where(is_number, rows[own], drawn))
                numbers = facts.numbers(team.gaussians[kind - n_cell_kinds].filled(given, rng))
                drawn[:, facts.entries.numeric] = np.clip(numbers, *facts.extremes)
            filled[own] = self.related(rows[own], drawn, rng)
        for column, grid in zip(facts.entries.numeric, facts.grids, strict=True):
            filled[index, column] = grid.values(grid.index(filled[index, column]))
        return np.where(np.isnan(values), filled, values)

    def related(
        self, rows: np.ndarray, filled: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Keep the fills within their columns' ranges, which only a relation may overrule."""
        facts, numeric = self.facts, self.facts.entries.numeric
        filled = np.where(np.isnan(rows), filled, rows)
        is_gap = np.isnan(rows[:, numeric])
        numbers = filled[:, numeric]
        filled[:, numeric] = np.where(is_gap, np.clip(numbers, *facts.extremes), numbers)
        if self.relations:
            moved = facts.numbers(self.relations.obeyed(facts.standard(filled), is_gap, rng))
            low, high = facts.extremes
            signs = np.where(low < 0, -np.inf, 0), np.where(high > 0, np.inf, 0)
            filled[:, numeric] = np.where(is_gap, np.clip(moved, *signs), numbers)
        return filled
