"""Monotone functions of one variable whose derivatives and inverses are known."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skdbn.images._preprocessor import extended_exp, extended_log

Formula = Callable[[np.ndarray, Any], np.ndarray]


class Elementwise(NamedTuple):
    """Formulas of the values and a parameter. Outside the function's range the inverse is NaN."""

    forward: Formula
    log_slope: Formula
    inverse: Formula
    is_onto: Callable[[Any], bool] = lambda parameter: True


def _yeo_johnson(x: np.ndarray, power: np.ndarray) -> np.ndarray:
    return np.sign(x) * special.boxcox1p(np.abs(x), np.where(x >= 0, power, 2 - power))


def _yeo_johnson_inverse(z: np.ndarray, power: np.ndarray) -> np.ndarray:
    return np.sign(z) * special.inv_boxcox1p(np.abs(z), np.where(z >= 0, power, 2 - power))


FUNCTIONS = {
    "log": Elementwise(
        lambda x, base: np.log(x) / np.log(base),
        lambda x, base: -np.log(x * np.log(base)),
        lambda z, base: base**z,
    ),
    "log1p": Elementwise(
        lambda x, _: np.log1p(x), lambda x, _: -np.log1p(x), lambda z, _: np.expm1(z)
    ),
    "extended log": Elementwise(
        extended_log, lambda x, knee: -np.log(np.maximum(x, knee)), extended_exp
    ),
    "exp": Elementwise(
        lambda x, _: np.exp(x), lambda x, _: x, lambda z, _: np.log(z), lambda _: False
    ),
    "sqrt": Elementwise(
        lambda x, _: np.sqrt(x),
        lambda x, _: -np.log(4 * x) / 2,
        lambda z, _: np.where(z > 0, z**2, np.nan),
        lambda _: False,
    ),
    "cbrt": Elementwise(
        lambda x, _: np.cbrt(x),
        lambda x, _: -np.log(3) - 2 / 3 * np.log(np.abs(x)),
        lambda z, _: z**3,
    ),
    "arcsinh": Elementwise(
        lambda x, _: np.arcsinh(x), lambda x, _: -np.log(np.hypot(1, x)), lambda z, _: np.sinh(z)
    ),
    "logit": Elementwise(
        lambda x, _: special.logit(x),
        lambda x, _: -np.log(x) - np.log1p(-x),
        lambda z, _: special.expit(z),
    ),
    "box-cox": Elementwise(
        special.boxcox,
        lambda x, power: (power - 1) * np.log(x),
        special.inv_boxcox,
        lambda power: bool((power == 0).all()),
    ),
    "yeo-johnson": Elementwise(
        _yeo_johnson,
        lambda x, power: (power - 1) * np.sign(x) * np.log1p(np.abs(x)),
        _yeo_johnson_inverse,
        lambda power: bool(((power >= 0) & (power <= 2)).all()),
    ),
}

# What a FunctionTransformer may hold: the entry above, and its parameter.
UFUNCS = {
    np.log: ("log", np.e),
    np.log2: ("log", 2.0),
    np.log10: ("log", 10.0),
    np.log1p: ("log1p", None),
    np.exp: ("exp", None),
    np.sqrt: ("sqrt", None),
    np.cbrt: ("cbrt", None),
    np.arcsinh: ("arcsinh", None),
    special.logit: ("logit", None),
}
