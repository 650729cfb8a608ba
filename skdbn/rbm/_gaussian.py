"""The families with only Gaussian visible units: independent ones, and correlated ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from skdbn._codecs.diagonal import SIGMA_FLOOR, Diagonal
from skdbn._codecs.linear import Filters
from skdbn._data.schema import Batch
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.floors import judged_rows
from skdbn._estimator.parameters import check_option
from skdbn._machines.bipartite import Bipartite
from skdbn._machines.layer import Layer
from skdbn._runtime.rows import Rows
from skdbn._training.recipe import Recipe
from skdbn._training.start import Start
from skdbn._units.gaussian import Gaussian
from skdbn.rbm._filter_starts import AxisStart
from skdbn.rbm._parameters import Parameters, check_is_finite, no_weights
from skdbn.rbm._real import RealParameters, checked_sigma, given_columns, measured_columns
from skdbn.rbm._tails import tail_lengths, unseen_deviations
from skdbn.rbm._whitened import WhiteSpace

_MOST_FILTER_SHARE = 0.2  # of the weights' learning rate


def learns_sigma(options: Any) -> bool:
    return isinstance(options.sigma, str) and options.sigma == "learn"


@dataclass(frozen=True, eq=False, kw_only=True)
class GaussianParameters(RealParameters):
    trains_sigma: bool = True

    prior_precision = 0.5

    def layer(self) -> Layer:
        n_visible = self.schema.n_features
        standardiser, scales = self._codecs()
        arrays = self._standardised(*self.checked_arrays(n_visible))
        machine = Bipartite.of(Gaussian(n_visible), *arrays)
        if self.trains_sigma:
            return Layer(machine, standardiser, scales)
        return Layer(machine, Diagonal(self.centre, np.asarray(self.sigma, float)))

    def with_layer(self, layer: Layer) -> "GaussianParameters":
        assert isinstance(layer.standardiser, Diagonal)
        new = replace(self, sigma=layer.scales.decode(layer.standardiser.unit))
        return new.with_arrays(*new._unstandardised(layer))

    @classmethod
    def check_arguments(cls, options: Any, n_visible: int) -> None:
        super().check_arguments(options, n_visible)
        check_is_finite(options.hidden_units, "Gaussian visible units")
        check_option("covariance_type", options.covariance_type, ["diag", "full"])
        if learns_sigma(options):
            return
        checked_sigma(options.sigma, n_visible, "'learn', ")
        if options.covariance_type == "full":
            raise ValueError("covariance_type='full' learns sigma too, so it needs sigma='learn'.")

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        if options.covariance_type == "full":
            return CorrelatedParameters.blank(options, schema, batch)
        machine = Bipartite.blank(Gaussian(schema.n_features), options.n_components)
        columns, scales = measured_columns(batch.values, batch.weight)
        blank = cls(schema=schema, **no_weights(), **columns).under(options)
        if blank.trains_sigma:
            layer = Layer(machine, Diagonal(blank.centre, blank.unit), scales)
            return blank.with_tails(batch.values), layer
        sigma = checked_sigma(options.sigma, schema.n_features)
        return blank, Layer(machine, Diagonal(blank.centre, sigma))

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        recipe = super().recipe(options, layer, n_rows)
        if self.trains_sigma:
            return recipe
        recipe = replace(recipe, advice="A fixed sigma must also be near the scale of the data.")
        if not recipe.is_plain:
            return recipe
        # The paper's rates and decay are for the product of y with whitened x, not with x / sigma.
        # On the larger gradient, its recipe ends in a spurious mode more often than not.
        factors = np.minimum(1, np.asarray(options.sigma) / self.unit).astype(np.float32)
        tiled = np.tile(factors, (layer.machine.n_hidden, 1))  # quicker than broadcasting
        return replace(recipe, gradient_factors={"weights": tiled})

    def with_tails(self, values: Any) -> "GaussianParameters":
        """They only keep a learned sigma wide."""
        return super().with_tails(values) if self.trains_sigma else self

    def under(self, options: Any) -> "GaussianParameters":
        return replace(self, trains_sigma=learns_sigma(options))

    def resumed(self, options: Any, batch: Batch) -> "GaussianParameters":
        if isinstance(self, CorrelatedParameters) != (options.covariance_type == "full"):
            raise ValueError("covariance_type differs from the fitted model's. Call fit.")
        if not learns_sigma(options) and np.any(self.sigma != options.sigma):
            raise ValueError("sigma differs from the fitted sigma_. Use 'learn', or call fit.")
        return super().resumed(options, batch)


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrelatedParameters(GaussianParameters):
    """A full covariance C = sigma R sigma, where R is a correlation.

    The machine's units are independent in z = A (x - centre), with A = Q L^-1 / sigma and L L' = R.
    The rotation Q leaves the model as it is. It is kept for the states that were saved in z.
    """

    correlation: np.ndarray  # R
    rotation: np.ndarray  # Q
    white_matrix: np.ndarray
    is_flat: np.ndarray  # which stands in for `is_constant`

    @property
    def space(self) -> WhiteSpace:
        return WhiteSpace(self.centre, self.unit, self.white_matrix, self.is_flat, self.steps)

    @classmethod
    def of(cls, space: WhiteSpace, sigma: Any, **fields: Any) -> "CorrelatedParameters":
        """Return parameters that are trained in `space`. `fields` are R and those of any RBM."""
        fields |= given_columns(sigma, space.centre) | {"unit": space.unit, "steps": space.steps}
        rotation = np.eye(len(space.centre))
        return cls(rotation=rotation, white_matrix=space.matrix, is_flat=space.is_flat, **fields)

    def arrays(self) -> list[Any]:
        return [*super().arrays(), self.correlation]

    def layer(self) -> Layer:
        n_visible = self.schema.n_features
        self._codecs()  # which checks sigma
        root = correlation_root(self.correlation, n_visible)
        weights, means, hidden_bias = self.checked_arrays(n_visible)
        filters = solve_triangular(root.T, self.rotation.T).T / self.sigma
        machine = Bipartite.of(
            Gaussian(n_visible),
            weights @ root @ self.rotation.T,
            filters @ (means - self.centre),
            hidden_bias + weights @ (self.centre / self.sigma),
        )
        whitener = self.space.whitener
        return Layer(machine, whitener, Filters(whitener.on_white(filters)))

    def with_layer(self, layer: Layer) -> "CorrelatedParameters":
        # Factorise A^-1 itself, since C may have twice as many digits of condition.
        mixing = np.linalg.inv(layer.parameters()["filters"] @ self.white_matrix.T)
        lengths = np.linalg.norm(mixing, axis=1)
        rotation, upper = np.linalg.qr(mixing.T / lengths)
        signs = np.sign(upper.diagonal())
        sigma, root, rotation = self.unit * lengths, upper.T * signs, rotation * signs

        machine = layer.machine
        filters = solve_triangular(root.T, rotation.T).T / sigma
        weights = machine.weights @ filters * sigma
        means = self.centre + sigma * (root @ rotation.T @ machine.visible_bias)
        new = replace(self, sigma=sigma, correlation=root @ root.T, rotation=rotation)
        return new.with_arrays(
            weights, means, machine.hidden_bias - weights @ (self.centre / sigma)
        )

    @classmethod
    def blank(cls, options: Any, schema: Any, batch: Any) -> tuple[Parameters, Layer]:
        n_visible = schema.n_features
        space = WhiteSpace.of_rows(batch.values, batch.weight)
        blank = cls.of(space, 1.0, schema=schema, correlation=np.eye(n_visible), **no_weights())
        machine = Bipartite.blank(Gaussian(n_visible), options.n_components)
        layer = Layer(machine, space.whitener, Filters(np.eye(n_visible)))
        return blank.with_tails(batch.values), layer

    def start(self, options: Any, layer: Layer) -> Start:
        start = super().start(options, layer)
        return AxisStart(start.activity, start.spread)

    def recipe(self, options: Any, layer: Layer, n_rows: int) -> Recipe:
        recipe = super().recipe(options, layer, n_rows)
        # Quicker filters narrow onto the training rows, and then give new outliers no chance.
        share = min(_MOST_FILTER_SHARE, 1 / self.schema.n_features)
        return replace(recipe, own_rates={"filters": share * recipe.learning_rate})

    def with_tails(self, values: Any) -> "CorrelatedParameters":
        """Correlated columns go far out together, so their tails are those of white rows."""
        return replace(self, tails=np.maximum(self.tails, tail_lengths(values, self.space.white)))

    def _unseen_noise(self, n_rows: int) -> np.ndarray:
        return unseen_deviations(self.tails, 1.0, n_rows)

    def smoothed(self, rows: Rows, rng: np.random.Generator) -> Rows:
        return self.space.smoothed(rows, SIGMA_FLOOR, rng)

    def warn_if_floored(self, rows: Rows, names: np.ndarray, rng: np.random.Generator) -> None:
        white = judged_rows(rows, rng)
        filters = self.layer().parameters()["filters"]
        self.space.warn_if_floored(SIGMA_FLOOR, filters, white, np.ones_like(white), names)

    def _following(self, batch: Batch) -> "CorrelatedParameters":
        space = self.space.woken_by(batch.values, batch.weight)
        new = replace(self, white_matrix=space.matrix, is_flat=space.is_flat, steps=space.steps)
        return new.with_tails(batch.values).with_layer(self.layer())


def correlation_root(correlation: Any, n_features: int) -> np.ndarray:
    """Return L, of a matrix that the user gave or may have edited."""
    matrix = finite_array("correlation_", correlation, (n_features, n_features))
    errors = np.abs(matrix - matrix.T).max(), np.abs(matrix.diagonal() - 1).max()
    if max(errors) > 1e-6 or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise ValueError(
            "correlation_ must be symmetric and positive definite, with ones on its diagonal."
        )
    return np.linalg.cholesky(matrix)
