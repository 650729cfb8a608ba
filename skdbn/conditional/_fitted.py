"""A fitted conditional RBM: its record, and how that is scored, averaged and sampled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdbn._data.schema import Batch, Schema
from skdbn._data.weights import weighted_mean
from skdbn._estimator.attributes import finite_array
from skdbn._estimator.parameters import check_run_options
from skdbn._inference.conditional import RowSums
from skdbn._inference.results import LikelihoodEstimate
from skdbn._inference.row_estimates import RowEstimates, distinct_rows
from skdbn._machines.covariates import ConditionalLayer
from skdbn._runtime.blocks import dense, map_rows
from skdbn._runtime.records import Record
from skdbn.dbn._features import InputFeatures
from skdbn.rbm._parameters import Parameters

_FARTHEST = 100.0  # deviations. Beyond them a covariate has long saturated every unit

_CHECKED_ROWS = 48
_CHECKING_FACTOR = 8  # times the steps
_MOST_BIAS = 0.1  # nats
_SURE_ERRORS = 2
_ADVICE = "Train with more weight_decay or fewer hidden units."


@dataclass(frozen=True, eq=False)
class Covariates(Record):
    """Turns the user's `X` into centred numbers of a spread of about 1."""

    schema: Schema
    features: InputFeatures
    centre: np.ndarray
    scale: np.ndarray

    def of(self, values: Any) -> np.ndarray:
        def standard(block: np.ndarray) -> np.ndarray:
            z = (self.features.of_block(block) - self.centre) / self.scale
            return np.clip(z, -_FARTHEST, _FARTHEST)

        return map_rows(standard, values, len(self.centre))


@dataclass(frozen=True, eq=False, kw_only=True)
class ConditionalRecord(Record):
    covariates: Covariates
    reader: Any  # an unfitted RBM, which holds the number and the names of the columns of `y`
    is_vector: bool = False  # whether `y` had one dimension
    parameters: Parameters  # of the wide layer
    hidden_shifts: np.ndarray
    cluster_means: np.ndarray  # visible states
    centre: np.ndarray
    seed: int
    n_iter: int

    @property
    def weights(self) -> np.ndarray:
        return self.parameters.weights[: self.hidden_shifts.shape[1]]

    @property
    def visible_shifts(self) -> np.ndarray:
        return self.parameters.weights[self.hidden_shifts.shape[1] :]

    def sums(self, n_jobs: int | None, *, for_drawing: bool = False) -> RowSums:
        check_run_options(n_jobs, 0)
        own = self.parameters
        wide = own.drawing_layer() if for_drawing else own.layer()
        shifts = finite_array("hidden_shifts_", self.hidden_shifts)
        layer = ConditionalLayer(wide, shifts, own.hidden_units)
        return RowSums(layer, self.cluster_means, self.centre, self.seed, n_jobs)

    def label_chances(self, means: np.ndarray) -> dict[int, np.ndarray]:
        """Return the chances of each column's labels, from a table's mean visible states."""
        own: Any = self.parameters
        coding = own.schema.coding
        tables: dict[int, np.ndarray] = {}
        for unit, first in enumerate(own.layout.first_states):
            tables |= coding.column_tables(unit, means[:, first : first + coding.n_labels[unit]])
        return tables

    def all_gaps(self, n_rows: int) -> np.ndarray:
        return np.full((n_rows, self.parameters.schema.n_features), np.nan)


def conditional_likelihood(
    sums: RowSums, covariates: np.ndarray, batch: Batch, *, checks: bool = True
) -> LikelihoodEstimate:
    """Return log p(row | covariates). With `checks`, longer runs test some rows' log Z."""
    rows, weight = dense(batch.values), batch.weight
    nothing = np.full(rows.shape, np.nan)
    own, log_z = (sums.log_sums(covariates, given) for given in (rows, nothing))
    scores = own.score - log_z.score + batch.log_share
    # Rows with equal covariates share the error of their log Z.
    parts = [(part, *distinct_rows(part, weight)) for part in (own, log_z)]
    variance = sum(part.variance[firsts] @ np.square(shares) for part, firsts, shares in parts)
    bias, problems = weighted_mean(own.variance + log_z.variance, weight) / 2, []
    if checks and not sums.is_exact:
        bias = max(bias, _shortfall(sums, covariates, nothing, log_z))
    if bias > _MOST_BIAS:
        problems.append(f"The rows' sums may be off by {bias:.2f} nats or more. {_ADVICE}")
    return LikelihoodEstimate(
        scores,
        rows.shape[1],
        lower_bound=weighted_mean(scores + own.lower_bound - own.score, weight),
        mc_error=float(np.sqrt(variance + bias**2)),
        ess=np.minimum(own.ess, log_z.ess),
        n_importance_samples=log_z.n_samples.astype(np.int64),
        problems=tuple(problems),
        sample_weight=weight,
    )


def _shortfall(
    sums: RowSums, covariates: np.ndarray, nothing: np.ndarray, log_z: RowEstimates
) -> float:
    """Return the nats by which longer runs surely find more mass, which would flatter the score."""
    index = np.unique(log_z.content_hash, return_index=True)[1][:_CHECKED_ROWS]
    longer = sums.longer(_CHECKING_FACTOR).log_sums(covariates[index], nothing[index])
    rises = longer.score - log_z.score[index]
    error = np.sqrt(np.sum(longer.variance + log_z.variance[index])) / len(index)
    return float(rises.mean()) if rises.mean() > _SURE_ERRORS * error else 0.0
