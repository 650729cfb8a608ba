"""Scores of several models, with error bars."""

from typing import Any

import numpy as np

from skdbn._estimator.parameters import check_option
from skdbn.model_selection.results import ModelComparison, ModelScore
from skdbn.plotting._axes import axes

_STYLES = {
    "best": {"color": "C1", "marker": "D"},
    "within noise of the best": {"color": "C1", "marker": "o"},
    "": {"color": "C0", "marker": "o"},
    "unreliable": {"color": "C3", "marker": "X"},
}
_LABELS = {
    ("bits", False): "Negative log-likelihood, bits per component (lower is better)",
    ("bits", True): "Loss to the best model, bits per component",
    ("nats", False): "Log-likelihood, nats per row (higher is better)",
    ("nats", True): "Log-likelihood less the best model's, nats per row",
}


class ComparisonDisplay:
    """Cross-validated scores, best at the top, with bars of one standard error.

    Make one with ``compare_models(...).plot()``.

    Parameters
    ----------
    comparison : ModelComparison
        The result of `skdbn.compare_models`.

    Attributes
    ----------
    errorbars_ : dict of str to matplotlib ErrorbarContainer
        The marker and bar of each model with a finite score.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.mixture import GaussianMixture
    >>> from skdbn import compare_models
    >>> display = compare_models({"Gaussian": GaussianMixture()}, load_iris().data).plot()
    >>> list(display.errorbars_)
    ['Gaussian']
    """

    def __init__(self, comparison: ModelComparison) -> None:
        self.comparison = comparison

    def plot(
        self, ax: Any = None, *, unit: str = "bits", relative: bool = False
    ) -> "ComparisonDisplay":
        """Draw the figure.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure if None.
        unit : {"bits", "nats"}, default="bits"
            Negative log-likelihood per component, or log-likelihood per row.
        relative : bool, default=False
            Whether to draw the paired differences to the best model, whose errors are smaller.

        Returns
        -------
        self
        """
        check_option("unit", unit, ("bits", "nats"))
        check_option("relative", relative, (True, False))
        result = self.comparison
        ax = axes(ax, (7.0, 1.5 + 0.38 * len(result)))
        self.ax_, self.figure_, self.errorbars_ = ax, ax.figure, {}
        legend = {}
        for row, (name, score) in enumerate(result.items()):
            value, error = _point(score, unit, relative)
            if not np.isfinite(value):
                text = "failed" if score.error else "no finite score"
                ax.text(
                    0.02, row, text, va="center", color="C3", transform=ax.get_yaxis_transform()
                )
                continue
            kind = self._kind(name)
            bar = error if np.isfinite(error) else None
            self.errorbars_[name] = ax.errorbar(value, row, xerr=bar, capsize=3, **_STYLES[kind])
            legend[kind] = self.errorbars_[name][0]
            text = f"{value:.3f}" if abs(value) < 1e6 else f"{value:.2e}"
            text += " (error unknown)" * (bar is None)
            offset = {"xytext": (0, 6), "textcoords": "offset points"}
            ax.annotate(text, (value, row), ha="center", fontsize="small", **offset)
        self._label(unit, relative, {kind: line for kind, line in legend.items() if kind})
        return self

    def _kind(self, name: str) -> str:
        result = self.comparison
        if not result[name].reliable:
            return "unreliable"
        if result.caveats:
            return ""
        return (
            "best"
            if name == result.best
            else "within noise of the best" * result[name].within_noise
        )

    def _label(self, unit: str, relative: bool, legend: dict[str, Any]) -> None:
        ax, names = self.ax_, [str(name) for name in self.comparison]
        ax.set_yticks(range(len(names)), names)
        ax.set(ylim=(len(names) - 0.5, -0.7), xlabel=_LABELS[unit, relative])
        ax.margins(x=0.08)
        ax.grid(axis="x", alpha=0.3)
        if self.comparison.caveats:
            ax.set_title("These scores do not compare; see the printed table", color="C3")
        if legend:
            corner = "upper right" if unit == "bits" else "upper left"
            ax.legend(legend.values(), legend, loc=corner, fontsize="small")


def _point(score: ModelScore, unit: str, relative: bool) -> tuple[float, float]:
    factor = 1.0 if unit == "nats" else -1 / (score.n_features * np.log(2))
    value = score.difference if relative else score.mean
    error = score.difference_error if relative else score.std_error
    return factor * value + 0.0, abs(factor) * error  # adding 0.0 turns -0.0 into 0.0
