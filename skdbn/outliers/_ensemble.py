"""The default detector: many small mixtures, each fitted to a sample of the rows.

Coarse mixtures that trim much cannot learn a cluster of outliers. Fine ones that trim little notice
a row that lies between the normal clusters. Their mean score finds both kinds.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from skdbn._codecs.base import MAX_VALUE
from skdbn._data.steps import column_steps
from skdbn._data.summaries import column_moments
from skdbn._runtime.blocks import map_rows
from skdbn._runtime.gaps import gap_counts
from skdbn._runtime.records import Record
from skdbn.outliers._trimmed import TrimmedMixture, fit_trimmed

# Components, the share of rows trimmed, and the most rows
_KINDS = (3, 0.2, 1000), (6, 0.06, 1000), (8, 0.0, 2000), (20, 0.0, 2000)
_N_OF_EACH = 5
_SAMPLED_SHARE = 0.7
_ROWS_PER_COMPONENT = 10
_MOST_JOINT_COLUMNS = 64  # a wider table is cut into independent groups, anew for each member
_TYPICAL_ROWS = 300
_JUDGED_ROWS = 2000
_FENCE = 6
_WRONG = -8.0  # nats: four deviations
_MOST_WRONG_CELLS = 3  # of a row, that are set aside

_BULK = 0.02, 0.98  # the quantiles between which a column's scale is measured
_STRAIGHT = 2.0  # deviations, beyond which a column's tails are drawn in as by a logarithm
_UPSIDE = 0.1
_FLOOR = 0.001  # of a standardised variance


@dataclass(frozen=True, eq=False)
class Member(Record):
    groups: list[np.ndarray]  # of columns
    mixtures: list[TrimmedMixture]
    typical_cells: np.ndarray  # the usual log density of each column, given the others
    typical_row: float = 0.0

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Return log densities less the usual one. A gap counts as a typical cell."""
        total = np.isnan(rows) @ self.typical_cells - self.typical_row
        for group, mixture in zip(self.groups, self.mixtures, strict=True):
            total += logsumexp(mixture.log_joint(rows[:, group]), axis=0)
        return total

    def cell_scores(self, rows: np.ndarray) -> np.ndarray:
        cells = np.empty(rows.shape)
        for group, mixture in zip(self.groups, self.mixtures, strict=True):
            cells[:, group] = mixture.log_conditionals(rows[:, group])
        return cells - self.typical_cells


@dataclass(frozen=True, eq=False)
class Ensemble(Record):
    """Its methods take rows of numbers and labels' codes."""

    is_label: np.ndarray
    centre: np.ndarray  # of the numeric columns
    scale: np.ndarray
    members: list[Member]

    def standard(self, values: np.ndarray) -> np.ndarray:
        rows = values.copy()
        with np.errstate(over="ignore"):
            z = np.clip(
                (values[:, ~self.is_label] - self.centre) / self.scale, -MAX_VALUE, MAX_VALUE
            )
        rows[:, ~self.is_label] = _STRAIGHT * np.arcsinh(z / _STRAIGHT)
        return rows

    @property
    def _spread(self) -> float:
        """Twice the deviation of a Gaussian row's log density."""
        return (2 * len(self.is_label)) ** 0.5

    def _votes(self, block: np.ndarray) -> np.ndarray:
        """Return the members' scores, squashed: (rows, members).

        A member that has learned a tight cluster of outliers must not outvote the others, and the
        narrowest must not decide alone.
        """
        rows = self.standard(block)
        scores = np.column_stack([member.scores(rows) for member in self.members])
        return self._spread * np.arcsinh(np.minimum(scores, _UPSIDE * scores) / self._spread)

    def scores(self, values: np.ndarray) -> np.ndarray:
        return map_rows(lambda block: self._votes(block).mean(axis=1), values, self._width(values))

    def fence(self, values: np.ndarray, is_seen: np.ndarray) -> float:
        """Return the `far_fence` of training rows, as scored by the members that lacked them."""
        votes = map_rows(self._votes, values, self._width(values))
        scores = np.ma.array(votes, mask=is_seen & ~is_seen.all(axis=1, keepdims=True)).mean(axis=1)
        fence = far_fence(self._spread * np.sinh(scores.data / self._spread))
        return float(self._spread * np.arcsinh(fence / self._spread))

    def cell_scores(self, values: np.ndarray) -> np.ndarray:
        """One wrong cell makes its whole row odd, so the others are then judged without it."""
        values = values.copy()
        cells = np.full(values.shape, np.nan)
        index = np.arange(len(values))
        for _ in range(1 + _MOST_WRONG_CELLS):
            found = map_rows(self._median_cells, values[index], self._width(values[index]))
            cells[index] = np.where(np.isnan(found), cells[index], found)
            found = np.where(np.isnan(found), 0, found)
            is_wrong = found.min(axis=1) < _WRONG
            if not len(index := index[is_wrong]):
                break
            values[index, found[is_wrong].argmin(axis=1)] = np.nan
        return cells

    def _median_cells(self, block: np.ndarray) -> np.ndarray:
        rows = self.standard(block)
        return np.median([member.cell_scores(rows) for member in self.members], axis=0)

    def _width(self, values: np.ndarray) -> int:
        n_gaps = min(int(gap_counts(values).max()), _MOST_JOINT_COLUMNS)
        return len(self.members) * values.shape[1] * (1 + n_gaps)


def fit_ensemble(
    values: np.ndarray, n_labels: np.ndarray, rng: np.random.Generator
) -> tuple[Ensemble, float]:
    """Return the ensemble, and the score below which a row is far out."""
    is_label = n_labels > 0
    numbers = values[:, ~is_label]
    _, scale, is_flat = column_moments(np.clip(numbers, *np.nanquantile(numbers, _BULK, 0)), None)
    scale = np.where(is_flat, column_moments(numbers, None)[1], scale)
    ensemble = Ensemble(is_label, np.nanmedian(numbers, axis=0), scale, [])
    floors = np.zeros(len(n_labels))
    floors[~is_label] = np.maximum(
        _FLOOR, np.square(np.minimum(column_steps(numbers) / scale, 1)) / 12
    )

    judged = rng.permutation(len(values))[:_JUDGED_ROWS]
    is_seen = []
    for n_components, trimmed_share, most_rows in _KINDS * _N_OF_EACH:
        n_rows = min(most_rows, int(np.ceil(_SAMPLED_SHARE * len(values))))
        index = rng.choice(len(values), n_rows, replace=False)
        is_seen.append(np.isin(judged, index))
        rows = ensemble.standard(values[index])
        size = int(np.clip(n_rows // _ROWS_PER_COMPONENT, 1, n_components))
        n_groups = -(-len(n_labels) // _MOST_JOINT_COLUMNS)
        groups = np.array_split(rng.permutation(len(n_labels)), n_groups)
        mixtures = [
            fit_trimmed(rows[:, g], n_labels[g], floors[g[~is_label[g]]], size, trimmed_share, rng)
            for g in groups
        ]
        # A member flatters its own rows, so what is typical is judged on others.
        rows = ensemble.standard(values[judged[np.argsort(is_seen[-1], kind="stable")]])
        rows = rows[: int(np.clip(np.sum(~is_seen[-1]), 1, _TYPICAL_ROWS))]
        member = Member(groups, mixtures, np.zeros(len(n_labels)))
        cells = map_rows(
            member.cell_scores, rows, len(_KINDS) * _N_OF_EACH * _MOST_JOINT_COLUMNS**2
        )
        member = replace(member, typical_cells=typical(cells))
        ensemble.members.append(replace(member, typical_row=float(np.median(member.scores(rows)))))
    return ensemble, ensemble.fence(values[judged], np.transpose(is_seen))


def far_fence(scores: np.ndarray) -> float:
    """Return the log density below which lie well under 1% of a Gaussian's rows."""
    lower, median = np.quantile(scores, [0.25, 0.5])
    return float(median - _FENCE * (median - lower))


def typical(cells: np.ndarray) -> np.ndarray:
    """Return the median of each column's scores, or 0 if all are gaps."""
    return np.ma.median(np.ma.masked_invalid(cells), axis=0).filled(0)
