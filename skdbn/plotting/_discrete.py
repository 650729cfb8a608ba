"""What a model of discrete columns has learned: its couplings, and its hidden units' weights."""

from typing import Any

import numpy as np

from skdbn._data.checks import feature_names
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import check_integer, check_option
from skdbn._estimator.wrappers import unwrap
from skdbn._inference.couplings import average_product_corrected
from skdbn.plotting._display import Display
from skdbn.plotting._models import innermost, layers_of

_MOST_TICKS = 24
_LONGEST_NAME = 12  # letters; longer ones would crowd out the figure
_SQUARE_INCHES = (5.6, 4.6)
_LOGO_INCHES = (9.0, 3.6)
_LEAST_HEIGHT = 0.02  # of a letter, as a share of the tallest stack
_LETTER_WIDTH = 0.9


class CouplingsDisplay(Display):
    """The couplings of all pairs of discrete columns, as a matrix.

    Parameters
    ----------
    couplings : array-like of shape (n_features, n_features)
        Signed couplings, or their strengths.
    names : array-like of shape (n_features,), optional
        Of the columns.

    Attributes
    ----------
    image_ : matplotlib AxesImage
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skdbn import BernoulliRBM
    >>> from skdbn.plotting import CouplingsDisplay
    >>> X = [[1, 1, 0, 0], [0, 0, 1, 1]] * 20
    >>> rbm = BernoulliRBM(2, random_state=0).fit(X)
    >>> CouplingsDisplay.from_estimator(rbm, X).couplings.shape
    (4, 4)
    """

    def __init__(self, couplings: Any, names: Any = None) -> None:
        self.couplings = couplings
        self.names = names

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, apc: bool = False, ax: Any = None
    ) -> "CouplingsDisplay":
        """Draw a binary model's couplings, or the norms of those between categorical columns.

        Parameters
        ----------
        estimator : fitted Boltzmann machine
            May be inside a pipeline or a search.
        X : array-like of shape (n_samples, n_features)
            The rows over which the couplings are averaged.
        apc : bool, default=False
            Take the norms, less their average product (Dunn, Wahl and Gloor, 2008). That removes
            what a variable site shares with all others, and is usual for a protein's contacts.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.

        Returns
        -------
        CouplingsDisplay
        """
        check_option("apc", apc, [True, False])
        inner = unwrap(estimator)
        model = inner.model
        if not hasattr(model, "couplings"):
            raise TypeError(f"A {type(model).__name__} has no couplings; a Boltzmann machine has.")
        has_labels = hasattr(model, "is_categorical_")
        couplings = model.couplings(inner.transform(X), norm=has_labels or apc)
        names = feature_names(model)[model.is_categorical_ if has_labels else slice(None)]
        is_known = ~np.isnan(couplings.diagonal())  # a column that follows a tie has none
        couplings, names = couplings[np.ix_(is_known, is_known)], names[is_known]
        if apc:
            couplings = average_product_corrected(couplings)
        return cls(couplings, names).plot(ax)

    def plot(self, ax: Any = None) -> "CouplingsDisplay":
        """Draw the figure.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.

        Returns
        -------
        self
        """
        couplings = finite_array("couplings", self.couplings, (len(self.couplings),) * 2)
        ax = self._use_axes(ax, _SQUARE_INCHES)
        limit = np.abs(couplings).max() or 1
        is_signed = couplings.min() < 0
        colours = "RdBu_r" if is_signed else "Reds"
        self.image_ = ax.imshow(couplings, cmap=colours, vmin=-limit * is_signed, vmax=limit)
        self.figure_.colorbar(self.image_, ax=ax, label="Coupling, nats")
        if self.names is not None:
            for axis in (ax.xaxis, ax.yaxis):
                _name_ticks(axis, self.names)
        return self


class LabelWeightsDisplay(Display):
    """One hidden unit's weights on the labels of categorical columns, as a sequence logo.

    Each label is as tall as its weight: above the axis if it turns the unit on, and below if off.

    Parameters
    ----------
    weights : list of dict
        For each column, its labels' weights.
    names : array-like of shape (n_features,), optional
        Of the columns.

    Attributes
    ----------
    letters_ : dict of (int, label) to matplotlib PathPatch
        By column and label. Labels too flat to read are left out.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skdbn import CategoricalRBM
    >>> from skdbn.plotting import LabelWeightsDisplay
    >>> rbm = CategoricalRBM(2, random_state=0).fit([list("GAT"), list("CTA")] * 20)
    >>> sorted(LabelWeightsDisplay.from_estimator(rbm, unit=0).weights[0])
    ['C', 'G']
    """

    def __init__(self, weights: list[dict[Any, float]], names: Any = None) -> None:
        self.weights = weights
        self.names = names

    @classmethod
    def from_estimator(
        cls, estimator: Any, unit: int | None = None, *, ax: Any = None
    ) -> "LabelWeightsDisplay":
        """Draw a hidden unit of a fitted model.

        Parameters
        ----------
        estimator : fitted CategoricalRBM or MixedRBM
            May be a net's first layer, and inside a pipeline, a search or `TransformedDensity`.
        unit : int, optional
            Its number. By default the one with the largest weights on labels.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.

        Returns
        -------
        LabelWeightsDisplay
        """
        _, model = innermost(estimator)
        layer = layers_of(model)[0]
        if not (hasattr(layer, "components_") and getattr(layer, "categories_", None)):
            raise ValueError(
                f"This {type(model).__name__} has no hidden units with weights on labels."
            )
        coding = layer.record_.schema.coding
        # A column that follows a tie has no weights of its own.
        has_labels = layer.is_categorical_[coding.heads]
        has_labels[[own for own, tie in coding.tied.items() if tie.n_bits]] = False
        weights = layer.components_[:, has_labels.repeat(np.maximum(coding.n_labels, 1))]
        columns = coding.heads[has_labels]
        check_integer("unit", unit, 0, len(weights) - 1, also=[None])
        chosen = iter(weights[np.square(weights).sum(axis=1).argmax() if unit is None else unit])
        by_column = [{label: next(chosen) for label in coding.types[k].alphabet} for k in columns]
        return cls(by_column, feature_names(model)[columns]).plot(ax)

    def plot(self, ax: Any = None) -> "LabelWeightsDisplay":
        """Draw the figure.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.

        Returns
        -------
        self
        """
        ax = self._use_axes(ax, _LOGO_INCHES)
        labels = dict.fromkeys(label for column in self.weights for label in column)
        colours = {label: f"C{k}" for k, label in enumerate(labels)}
        stacks = [np.array(list(column.values())) for column in self.weights]
        tallest = max(np.abs(own[own * sign > 0]).sum() for own in stacks for sign in (1, -1)) or 1
        self.letters_ = {}
        for place, column in enumerate(self.weights):
            ends = {True: 0.0, False: 0.0}
            for label, weight in sorted(column.items(), key=lambda item: abs(item[1])):
                start = ends[weight > 0]
                ends[weight > 0] += weight
                if abs(weight) >= _LEAST_HEIGHT * tallest:
                    box = (
                        place - _LETTER_WIDTH / 2,
                        min(start, start + weight),
                        _LETTER_WIDTH,
                        abs(weight),
                    )
                    self.letters_[place, label] = ax.add_patch(_letter(label, box, colours[label]))
        ax.axhline(0, color="black", linewidth=0.5)
        ax.set(xlim=(-0.5, len(stacks) - 0.5), ylim=(-tallest, tallest), ylabel="Weight")
        if self.names is not None:
            _name_ticks(ax.xaxis, self.names)
        return self


def _letter(label: Any, box: tuple[float, float, float, float], colour: str) -> Any:
    from matplotlib.font_manager import FontProperties
    from matplotlib.patches import PathPatch
    from matplotlib.textpath import TextPath
    from matplotlib.transforms import Bbox, BboxTransform

    text = str(label).strip().replace("$", r"\$") or "_"
    path = TextPath((0, 0), text, prop=FontProperties(family="monospace", weight="bold"))
    fitted = BboxTransform(path.get_extents(), Bbox.from_bounds(*box)).transform_path(path)
    return PathPatch(fitted, color=colour, linewidth=0)


def _name_ticks(axis: Any, names: Any) -> None:
    places = np.arange(0, len(names), -(-len(names) // _MOST_TICKS))
    texts = [str(names[k]) for k in places]
    texts = [text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}..." for text in texts]
    rotation = 90 if axis.axis_name == "x" else 0
    axis.set_ticks(places, texts, rotation=rotation, fontsize="small")
