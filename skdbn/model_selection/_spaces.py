"""What a model's score is a likelihood of, and so whether two scores compare."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone

from skdbn._data.checks import as_table
from skdbn._data.frames import as_columns, take_rows
from skdbn._estimator.base import DensityModel
from skdbn._estimator.wrappers import Unwrapped, is_discrete, unwrap
from skdbn._runtime.blocks import row_slices

# A few rows tell two preprocessings apart, and every fold's rows travel back from its worker.
_MAX_ROWS = 32
_MAX_CELLS = 2**16

# Room for float32's rounding: relative to a value, and to the range of its column.
_VALUE_TOLERANCE = 1e-7
_RANGE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Space:
    """Where a model scores: a few test rows as its last step sees them, and how they got there."""

    rows: np.ndarray
    recipe: str | None
    is_discrete: np.ndarray  # for each column
    is_either: np.ndarray  # cells of whole steps, whose density is a probability too
    is_conditional: bool = False

    @classmethod
    def of(cls, fitted: Unwrapped, X: Any) -> "Space":
        """Describe a model, given the test rows after its preprocessing."""
        X = as_table(X)
        rows = take_rows(X, row_slices(_MAX_ROWS, X.shape[1], _MAX_CELLS)[0])
        # Frozen steps were fitted on other rows, so equal arguments say nothing about them.
        recipe = None if fitted.is_frozen else _recipe(fitted.steps)
        return cls(
            rows.toarray() if sparse.issparse(rows) else np.array(rows),
            recipe,
            discrete_columns(fitted.model, X.shape[1]),
            _whole_step_columns(fitted.model, X.shape[1]),
        )

    @classmethod
    def of_targets(cls, model: Any, y: Any) -> "Space":
        """Describe a conditional model. However its covariates are made, it scores `y` as given."""
        schema = model.record_.parameters.schema
        is_whole = [
            getattr(own, "grid", None) and own.grid.step == 1 for own in schema.column_types
        ]
        rows = np.array(take_rows(as_table(as_columns(y)), slice(_MAX_ROWS)))
        return cls(rows, "y", np.isfinite(schema.n_values), np.array(is_whole, bool), True)

    def kind(self, others: list["Space"]) -> str:
        """Say which columns have a probability. Those that can be either follow the `others`."""
        marks = [other.is_discrete for other in others if other.rows.shape == self.rows.shape]
        is_discrete = self.is_discrete | (self.is_either & np.any(marks, axis=0))
        if is_discrete.all():
            return "all columns"
        if not is_discrete.any():
            return "no column"
        return f"columns {np.flatnonzero(is_discrete).tolist()}"

    def matches(self, other: "Space") -> bool:
        """Tell whether the rows agree. Equal recipes do even if a randomised solver is in them."""
        if self.recipe is not None and self.recipe == other.recipe:
            return True
        return self.rows.shape == other.rows.shape and _agree(self.rows, other.rows)


def discrete_columns(model: Any, n_features: int) -> np.ndarray:
    """Return the mask of the columns that a fitted model gives a probability, not a density."""
    if is_discrete(model):
        return np.ones(n_features, bool)
    return np.array(getattr(unwrap(model).model, "is_categorical_", np.zeros(n_features)), bool)


def _whole_step_columns(model: Any, n_features: int) -> np.ndarray:
    columns = getattr(model, "columns_", ()) if isinstance(model, DensityModel) else ()
    return np.array(
        [own.kind == "numbers" and own.step == 1 for own in columns] or [False] * n_features
    )


def _recipe(steps: tuple[Any, ...]) -> str | None:
    try:
        return joblib.hash([clone(step) for step in steps])
    except Exception:  # a lambda cannot be hashed; the transformed rows then decide
        return None


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Compare numbers up to rounding, and labels exactly."""
    try:
        numbers = ours.astype(float)
        other_numbers = theirs.astype(float)
    except (TypeError, ValueError):
        if ours.ndim == 2:
            return all(map(_agree, ours.T, theirs.T))
        return list(map(str, ours)) == list(map(str, theirs))
    tolerance = _RANGE_TOLERANCE * np.nan_to_num(np.fmax.reduce(numbers) - np.fmin.reduce(numbers))
    close = np.isclose(numbers, other_numbers, _VALUE_TOLERANCE, tolerance, equal_nan=True)
    return bool(close.all())


def caveats(spaces: dict[str, list[Space]]) -> tuple[str, ...]:
    """Say why the models' scores do not compare, given each model's space in each fold."""
    found = []
    every = [space for folds in spaces.values() for space in folds]
    conditional = [name for name, folds in spaces.items() if folds[0].is_conditional]
    if conditional and (joint := [name for name in spaces if name not in conditional]):
        raise ValueError(
            f"Models of y given X ({_listed(conditional)}) and models of X ({_listed(joint)}) are "
            "never ranked together. Compare each kind on its own."
        )
    kinds = {name: [space.kind(every) for space in folds] for name, folds in spaces.items()}
    if len({kind for folds in kinds.values() for kind in folds}) > 1:
        found.append(_describe_kinds(kinds))
    groups = _alike(spaces, Space.matches)
    if len(groups) > 1:
        found.append(
            f"The models score in different spaces ({' | '.join(map(_listed, groups))}), so their "
            "scores do not compare. Give the pipelines the same preprocessing, or use "
            "TransformedDensity(transformer, estimator) to score in the units of X."
        )
    return tuple(found)


def _describe_kinds(kinds: dict[str, list[str]]) -> str:
    discrete = [name for name, folds in kinds.items() if "all columns" in folds]
    densities = [name for name, folds in kinds.items() if "no column" in folds]
    if all(set(folds) <= {"all columns", "no column"} for folds in kinds.values()):
        return (
            f"Probabilities ({_listed(discrete)}) do not compare with densities "
            f"({_listed(densities)}): a density can be arbitrarily high on discrete data. Compare "
            "models of one kind."
        )
    choices = (
        f"{_listed(names)}: {' or '.join(dict.fromkeys(kinds[names[0]]))}"
        for names in _alike(kinds, operator.eq)
    )
    return (
        f"The models take different columns for categorical ({' | '.join(choices)}), and a "
        "probability does not compare with a density. Give them the same categorical_features."
    )


def _alike(folds: dict[str, list[Any]], same: Callable[[Any, Any], bool]) -> list[list[str]]:
    """Group the models that are the same in every fold."""
    groups: list[list[str]] = []
    for name in folds:
        for members in groups:
            if all(map(same, folds[name], folds[members[0]])):
                members.append(name)
                break
        else:
            groups.append([name])
    return groups


def _listed(names: list[str]) -> str:
    return ", ".join(map(str, names))
