"""Checks of constructor arguments, and random states."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


def check_integer(
    name: str, value: Any, low: int, high: float = math.inf, *, also: Collection[Any] = ()
) -> None:
    """Require an integer in [low, high], or one of the strings or None in `also`."""
    if _is_among(value, also):
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        expected = f">= {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(_message(name, value, f"an integer {expected}", also))


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    *,
    above: bool = False,
    also: Collection[Any] = (),
) -> None:
    """Require a number in [low, high), or in (low, high) if `above`, or one of `also`."""
    if _is_among(value, also):
        return
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not low <= value < high or (above and value == low):
        interval = f"a number in {'(' if above else '['}{low}, {high})"
        raise ValueError(_message(name, value, interval, also))


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    """Require one of the strings, booleans or None in `options`."""
    if not _is_among(value, options):
        raise ValueError(_message(name, value, "", options))


def check_run_options(n_jobs: Any, verbose: Any) -> None:
    """Check `n_jobs` and `verbose`."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(_message("n_jobs", n_jobs, "a non-zero integer", [None]))
    check_integer("verbose", verbose, 0, also=(False, True))


def unless_auto(value: Any, automatic: Any) -> Any:
    """Return `value`, or `automatic` if it is "auto"."""
    return automatic if isinstance(value, str) and value == "auto" else value


def make_rng(random_state: RandomState) -> np.random.Generator:
    """Return a new generator. A `RandomState` or `Generator` passed in moves on by one draw."""
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**63))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(check_random_state(random_state).randint(2**31, size=2))
    if not isinstance(random_state, Integral) or random_state < 0:
        expected = "an integer >= 0, a RandomState, a Generator"
        raise ValueError(_message("random_state", random_state, expected, [None]))
    return np.random.default_rng(int(random_state))


def _is_among(value: Any, options: Collection[Any]) -> bool:
    return (value is None or isinstance(value, str | bool | np.bool_)) and value in options


def _message(name: str, value: Any, expected: str, also: Collection[Any]) -> str:
    choices = [expected] * bool(expected) + [repr(option) for option in also]
    return f"{name} must be {' or '.join(choices)}; got {value!r}."
