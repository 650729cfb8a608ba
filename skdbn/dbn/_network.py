"""A fitted predictor's record, and its outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._data.checks import check_complete
from skdbn._data.schema import Schema
from skdbn._estimator.attributes import finite_array
from skdbn._runtime.blocks import map_rows
from skdbn._runtime.records import Record
from skdbn.dbn._backprop import Network
from skdbn.dbn._features import InputFeatures
from skdbn.dbn._inputs import Scaling


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictorRecord(Record):
    schema: Schema
    scaling: Scaling
    net: Any  # the DeepBeliefNet before fine-tuning, or None
    coefs: list[np.ndarray]  # (inputs, outputs), bottom first
    intercepts: list[np.ndarray]
    n_iter: int
    curve: dict[str, np.ndarray]

    features: InputFeatures | None = None  # None in a model of an earlier format

    # What the outputs stand for: classes, or standardised targets
    classes: np.ndarray | None = None
    target_offset: np.ndarray | None = None
    target_scale: np.ndarray | None = None

    def outputs(self, values: Any) -> np.ndarray:
        """Return the linear outputs for checked rows, of shape (rows, outputs)."""
        network = Network(
            [finite_array("coefs_", np.transpose(weights)) for weights in self.coefs],
            [finite_array("intercepts_", bias) for bias in self.intercepts],
        )
        if not self.features:
            check_complete(values, "a model saved by version 0.1.0", "Fit it anew.")

        def outputs(rows: np.ndarray) -> np.ndarray:
            features = self.features.of_rows(rows) if self.features else rows
            return network.outputs(self.scaling(features))

        return map_rows(outputs, values, max(network.widths))
