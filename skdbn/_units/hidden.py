"""The types of hidden unit, by the names that `hidden_units` takes."""

from collections.abc import Callable

from skdbn._units.base import Units
from skdbn._units.binary import Binary
from skdbn._units.gaussian import Gaussian
from skdbn._units.rectified import Rectified

HIDDEN_UNITS: dict[str, Callable[[int], Units]] = {
    "bernoulli": Binary,
    "gaussian": Gaussian,
    "relu": Rectified,
}
