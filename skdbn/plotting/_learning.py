"""Progress of training, epoch by epoch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skdbn._estimator.parameters import check_option
from skdbn.plotting._display import Display
from skdbn.plotting._models import innermost

_MAX_MARKERS = 30  # more would merge into a thick line

_METRICS = {
    "log_likelihood": (
        "Log-likelihood, nats per row",
        {"train_log_likelihood": "train", "validation_log_likelihood": "validation"},
    ),
    "reconstruction_error": ("Reconstruction error", {"reconstruction_error": "train"}),
    "loss": ("Loss of fine-tuning", {"loss": "train"}),
}


class LearningCurveDisplay(Display):
    """A machine's log-likelihood or reconstruction error, or a predictor's loss, by epoch.

    Parameters
    ----------
    curves : dict of str to dict
        A model's `learning_curve_` for each name in the legend.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One colour a curve; where there are two lines, the training one is dashed.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdbn import BernoulliRBM
    >>> from skdbn.plotting import LearningCurveDisplay
    >>> rbm = BernoulliRBM(8, n_iter=3, random_state=0).fit(load_digits().data > 8)
    >>> LearningCurveDisplay.from_estimator(rbm).ax_.get_xlabel()
    'Epoch'
    """

    def __init__(self, curves: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        self.curves = curves

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, metric: str = "auto", name: str = "", ax: Any = None
    ) -> "LearningCurveDisplay":
        """Draw the curve that a model kept while it was trained.

        Parameters
        ----------
        estimator : fitted Boltzmann machine, DeepBeliefNet, DBNClassifier or DBNRegressor
            May be inside a pipeline, a search or `TransformedDensity`. A net gives one curve a
            layer, each on that layer's own input, so their levels do not compare.
        metric : {"auto", "log_likelihood", "reconstruction_error", "loss"}, default="auto"
            "auto" is the first of them that was tracked.
        name : str, default=""
            Starts the labels, to tell several models on one `ax` apart.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.

        Returns
        -------
        LearningCurveDisplay
        """
        _, model = innermost(estimator)
        layers = {name: model}
        if hasattr(model, "layers_"):
            layers = {f"{name} layer {i}".strip(): rbm for i, rbm in enumerate(model.layers_)}
        curves = {
            k: rbm.learning_curve_ for k, rbm in layers.items() if hasattr(rbm, "learning_curve_")
        }
        if not curves:
            raise ValueError(
                f"This {type(model).__name__} has no learning_curve_. Only a machine or a net "
                "trained by fit keeps one; a model made from parameters does not."
            )
        return cls(curves).plot(ax, metric=metric)

    def plot(self, ax: Any = None, *, metric: str = "auto") -> "LearningCurveDisplay":
        """Draw the figure.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.
        metric : {"auto", "log_likelihood", "reconstruction_error", "loss"}, default="auto"
            "auto" is the first of them that every curve has.

        Returns
        -------
        self
        """
        label, parts = _METRICS[self._choose(metric)]
        ax = self._use_axes(ax)
        self.lines_ = []
        for name, curve in self.curves.items():
            keys = [key for key in parts if _has(curve, key)]
            colour = None
            for key in keys:
                known = np.isfinite(curve[key])
                (line,) = ax.plot(
                    np.asarray(curve["epoch"])[known],
                    np.asarray(curve[key])[known],
                    linestyle="-" if key == keys[-1] else "--",
                    marker="." if known.sum() <= _MAX_MARKERS else "",
                    color=colour,
                    label=f"{name} {parts[key]}".strip(),
                )
                colour = line.get_color()
                self.lines_.append(line)
        ax.set(xlabel="Epoch", ylabel=label)
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        return self

    def _choose(self, metric: str) -> str:
        check_option("metric", metric, ("auto", *_METRICS))
        tracked = {
            name: [any(_has(curve, key) for key in keys) for curve in self.curves.values()]
            for name, (_, keys) in _METRICS.items()
        }
        shared = [name for name, found in tracked.items() if all(found)]
        if metric == "auto" and not shared:
            raise ValueError("These curves have no metric in common. Name one with metric=...")
        if metric != "auto" and not any(tracked[metric]):
            can_track = metric == "log_likelihood" and "loss" not in shared  # a predictor cannot
            raise ValueError(
                f"The {metric.replace('_', ' ')} was not tracked in training; only {shared} was."
                + " A machine tracks its log-likelihood with n_iter='auto'." * can_track
            )
        return shared[0] if metric == "auto" else metric


def _has(curve: Mapping[str, np.ndarray], key: str) -> bool:
    return key in curve and bool(np.isfinite(curve[key]).any())
