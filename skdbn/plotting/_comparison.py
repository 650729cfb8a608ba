"""Scores of several models, with error bars."""

from typing import Any

import numpy as np

from skdbn._estimator.parameters import check_option
from skdbn.plotting._display import Display

_WIDTH_INCHES = 7.0  # holds the longest axis label
_FRAME_INCHES = 1.5  # of height, for the title and the axis
_ROW_INCHES = 0.38  # holds a marker and the number above it
_MAX_FIXED_POINT = 1e6  # longer numbers would run into the frame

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


class ComparisonDisplay(Display):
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

    def __init__(self, comparison: Any) -> None:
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
        ax = self._use_axes(ax, (_WIDTH_INCHES, _FRAME_INCHES + _ROW_INCHES * len(self.comparison)))
        self.errorbars_: dict[str, Any] = {}
        legend = {}
        for row, (name, score) in enumerate(self.comparison.items()):
            value, error = _point(score, unit, relative)
            if not np.isfinite(value):
                _mark_gap(ax, row, "failed" if score.error else "no finite score")
                continue
            kind = self._kind(name)
            self.errorbars_[name] = _mark_score(ax, row, value, error, kind)
            if kind:
                legend[kind] = self.errorbars_[name][0]
        self._label(unit, relative, legend)
        return self

    def _kind(self, name: str) -> str:
        result = self.comparison
        if not result[name].reliable:
            return "unreliable"
        if result.caveats:
            return ""
        if name == result.best:
            return "best"
        return "within noise of the best" if result[name].within_noise else ""

    def _label(self, unit: str, relative: bool, legend: dict[str, Any]) -> None:
        ax = self.ax_
        names = [str(name) for name in self.comparison]
        ax.set_yticks(range(len(names)), names)
        ax.set(ylim=(len(names) - 0.5, -0.7), xlabel=_LABELS[unit, relative])
        ax.margins(x=0.08)
        ax.grid(axis="x", alpha=0.3)
        if self.comparison.caveats:
            ax.set_title("These scores do not compare; see the printed table", color="C3")
        if legend:
            corner = "upper right" if unit == "bits" else "upper left"
            ax.legend(legend.values(), legend, loc=corner, fontsize="small")


def _mark_score(ax: Any, row: int, value: float, error: float, kind: str) -> Any:
    text = f"{value:.3f}" if abs(value) < _MAX_FIXED_POINT else f"{value:.2e}"
    if not np.isfinite(error):
        text += " (error unknown)"
    offset = {"xytext": (0, 6), "textcoords": "offset points"}
    ax.annotate(text, (value, row), ha="center", fontsize="small", **offset)
    bar = error if np.isfinite(error) else None
    return ax.errorbar(value, row, xerr=bar, capsize=3, **_STYLES[kind])


def _mark_gap(ax: Any, row: int, text: str) -> None:
    ax.text(0.02, row, text, va="center", color="C3", transform=ax.get_yaxis_transform())


def _point(score: Any, unit: str, relative: bool) -> tuple[float, float]:
    factor = 1.0 if unit == "nats" else -1 / (score.n_features * np.log(2))
    value = score.difference if relative else score.mean
    error = score.difference_error if relative else score.std_error
    return factor * value + 0.0, abs(factor) * error  # adding 0.0 turns -0.0 into 0.0
