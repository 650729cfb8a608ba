"""The one place that imports pyplot."""

from typing import Any


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.0)) -> Any:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plotting needs matplotlib: pip install 'skdbn[plot]'.") from error
    return plt.subplots(figsize=size, layout="constrained")[1]
