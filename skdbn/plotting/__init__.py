"""Figures in the style of scikit-learn's Display classes. Drawing needs matplotlib."""

from skdbn.plotting._comparison import ComparisonDisplay
from skdbn.plotting._contacts import ContactMapDisplay
from skdbn.plotting._diagnostics import AnnealingDisplay, EffectiveSampleSizeDisplay
from skdbn.plotting._discrete import CouplingsDisplay, LabelWeightsDisplay
from skdbn.plotting._learning import LearningCurveDisplay
from skdbn.plotting._pooling import PoolingDisplay
from skdbn.plotting._statistics import StatisticsDisplay
from skdbn.plotting._table import TableDisplay
from skdbn.plotting._tiles import FilterDisplay, SampleDisplay

__all__ = [
    "AnnealingDisplay",
    "ComparisonDisplay",
    "ContactMapDisplay",
    "CouplingsDisplay",
    "EffectiveSampleSizeDisplay",
    "FilterDisplay",
    "LabelWeightsDisplay",
    "LearningCurveDisplay",
    "PoolingDisplay",
    "SampleDisplay",
    "StatisticsDisplay",
    "TableDisplay",
]
