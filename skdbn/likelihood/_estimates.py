"""Make and combine estimates."""

from dataclasses import replace

import numpy as np

from skdbn._estimator.weights import weighted_mean
from skdbn._runtime.warn import warn
from skdbn.likelihood.results import LikelihoodEstimate, LikelihoodWarning, PartitionEstimate

POOR_MIXING_ADVICE = (
    "That happens when the training chains do not mix. Retrain with algorithm='auto' or 'pt' "
    "(which need Gibbs sampling, not the mean field), more n_gibbs_steps, more weight_decay or a "
    "lower learning_rate."
)


def without_sampling(
    per_sample: np.ndarray,
    n_features: int,
    problems: tuple[str, ...] = (),
    weight: np.ndarray | None = None,
) -> LikelihoodEstimate:
    """Describe scores for which no hidden states were sampled."""
    return LikelihoodEstimate(
        per_sample,
        n_features,
        lower_bound=weighted_mean(per_sample, weight),
        mc_error=0.0,
        ess=np.broadcast_to(np.inf, per_sample.shape),
        n_importance_samples=np.broadcast_to(0, per_sample.shape),
        problems=problems,
        sample_weight=weight,
    )


def shifted(estimate: LikelihoodEstimate, shift: np.ndarray | float) -> LikelihoodEstimate:
    """Add an exact term, such as a log-Jacobian, to each row's score."""
    shifts = np.broadcast_to(shift, estimate.per_sample.shape)
    bound = estimate.lower_bound + weighted_mean(shifts, estimate.sample_weight)
    return replace(estimate, per_sample=estimate.per_sample + shift, lower_bound=bound)


def normalised(estimate: LikelihoodEstimate, log_z: PartitionEstimate) -> LikelihoodEstimate:
    """Subtract log Z. All rows share its error, so more rows do not shrink it."""
    return replace(
        shifted(estimate, -log_z.value),
        mc_error=float(np.hypot(estimate.mc_error, log_z.std_error)),
        problems=log_z.problems + estimate.problems,
    )


def warn_if_unreliable(estimate: LikelihoodEstimate | PartitionEstimate) -> None:
    """Raise a `LikelihoodWarning` that lists the estimate's problems, if it has any."""
    if estimate.problems:
        warn(" ".join(["This likelihood is not reliable.", *estimate.problems]), LikelihoodWarning)
