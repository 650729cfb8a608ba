"""The data of a comparison, and its division into folds."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import check_consistent_length

from skdbn._data.checks import as_table, check_not_masked
from skdbn._data.frames import is_frame, take_rows
from skdbn._data.weights import check_weights
from skdbn._estimator.draw import draw_seed
from skdbn._estimator.parameters import RandomState, check_integer, make_rng
from skdbn._runtime.warn import warn

_DEFAULT_FOLDS = 5  # as in scikit-learn


class Data(NamedTuple):
    """Rows, and what is known about each."""

    X: Any
    y: Any
    groups: np.ndarray | None
    weight: np.ndarray | None

    def only(self, rows: np.ndarray) -> "Data":
        part = Data(*(take_rows(values, rows) for values in self))
        is_unweighted = part.weight is None or (part.weight == 1).all()
        return part._replace(weight=None) if is_unweighted else part


class Split(NamedTuple):
    """Row numbers. Every row in them has weight."""

    train: np.ndarray
    test: np.ndarray


def check_data(X: Any, y: Any, groups: Any, sample_weight: Any) -> Data:
    """Make the data indexable by row."""
    X = as_table(X)
    y = y if is_frame(y) else _as_column(y, "y")
    groups = _as_column(groups, "groups")
    check_consistent_length(X, y, groups)
    return Data(X, y, groups, check_weights(sample_weight, X.shape[0]))


def _as_column(values: Any, name: str) -> np.ndarray | None:
    check_not_masked(values, name)
    return None if values is None else np.asarray(values)


def make_splits(cv: Any, data: Data, random_state: RandomState) -> list[Split]:
    """Return the folds, without the rows that have no weight."""
    seed = draw_seed(make_rng(random_state))
    rows = np.arange(data.X.shape[0])
    if cv is None or isinstance(cv, Integral):
        check_integer("cv", cv, 2, also=[None])
        kind = KFold if data.groups is None else GroupKFold
        splitter = kind(cv or _DEFAULT_FOLDS, shuffle=True, random_state=seed)
        if data.weight is not None:
            rows = rows[data.weight > 0]
        pairs = splitter.split(rows, groups=take_rows(data.groups, rows))
    else:
        pairs = check_cv(cv).split(data.X, data.y, data.groups)
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(split.test) for split in splits):
        raise ValueError("cv must give at least one split, and test rows in each.")
    return splits if data.weight is None else _with_weight(splits, data.weight > 0)


def _with_weight(splits: list[Split], has_weight: np.ndarray) -> list[Split]:
    kept = []
    for number, (train, test) in enumerate(splits):
        if not has_weight[test].any():
            continue
        if len(train) and not has_weight[train].any():
            raise ValueError(f"sample_weight is zero for every training row of fold {number}.")
        kept.append(Split(train[has_weight[train]], test[has_weight[test]]))
    if not kept:
        raise ValueError("sample_weight is zero for every test row of every fold.")
    if len(kept) < len(splits):
        warn(
            f"sample_weight is zero for every test row of {len(splits) - len(kept)} of the "
            f"{len(splits)} folds. Those folds are left out, also of fold_means."
        )
    return kept
