"""What models of a table's cells expect of its gaps, in one form that can be averaged.

A guess has an entry for each numeric column, and one for each label of the others: its chance.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from skdbn._data.cells import Cells
from skdbn._estimator.base import model_of
from skdbn._inference.gaps.quick import rough_means
from skdbn.baselines.latent_class import LatentClassModel
from skdbn.rbm._table_layout import TableLayout


class Entries:
    """Where each column lies in a guess. `n_labels` is 0 for a numeric column."""

    def __init__(self, n_labels: np.ndarray) -> None:
        self.n_labels = n_labels
        self.sizes = np.maximum(n_labels, 1)
        self.firsts = np.cumsum(self.sizes) - self.sizes
        self.width = int(self.sizes.sum())
        self.numeric = np.flatnonzero(n_labels == 0)

    @cached_property
    def columns(self) -> np.ndarray:
        """The column of each entry."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def place(self, column: int) -> slice:
        return slice(self.firsts[column], self.firsts[column] + self.sizes[column])

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Return the guess that is sure of each observed cell, with NaN for the others."""
        cells = rows[:, self.columns]
        codes = np.arange(self.width) - self.firsts[self.columns]
        is_number = (self.n_labels == 0)[self.columns]
        return np.where(is_number | np.isnan(cells), cells, cells == codes)

    def rows(self, guess: np.ndarray) -> np.ndarray:
        """Return the means, and the likeliest labels."""
        rows = guess[:, self.firsts]
        for column in np.flatnonzero(self.n_labels).tolist():
            rows[:, column] = guess[:, self.place(column)].argmax(axis=1)
        return rows


def guess_of(estimator: Any, rows: np.ndarray, entries: Entries) -> np.ndarray:
    """Return the guess of a fitted `LatentClassModel` or `MixedRBM`, for rows of codes."""
    coding = estimator.record_.schema.coding
    # A tie's observed columns may decide its others.
    guess = entries.of(np.where(np.isnan(rows), coding.rows(coding.codes(rows)), rows))
    if isinstance(estimator, LatentClassModel):
        open_units = estimator.record_.open_units(rows)
    else:
        open_units = _open_units_of_rbm(estimator, rows)
    for unit, index, chances in open_units:
        for column, table in coding.column_tables(unit, chances).items():
            table = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            if isinstance(cells := coding.types[column], Cells):
                table = table @ cells.means[:, None]
            is_gap = np.isnan(rows[index, column])
            guess[index[is_gap], entries.place(column)] = table[is_gap]
    return guess


def _open_units_of_rbm(rbm: Any, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    record = rbm.record_
    coding = record.schema.coding
    layer = model_of(rbm).layer(for_drawing=True).working_copy()
    centre = record.reference_states.mean(axis=0, dtype=np.float32)
    means = rough_means(layer, rows, centre, record.seed)
    is_open = np.isnan(coding.codes(rows))
    for unit, first in enumerate(TableLayout(coding).first_states):
        if len(index := np.flatnonzero(is_open[:, unit])):
            yield unit, index, means[index, first : first + coding.n_labels[unit]]
