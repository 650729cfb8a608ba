"""Turn the folds' outcomes into scores, and rank them by paired differences."""

from dataclasses import replace

import numpy as np

from skdbn.model_selection._folds import Fold
from skdbn.model_selection._spaces import caveats
from skdbn.model_selection._statistics import Design
from skdbn.model_selection.results import ModelComparison, ModelScore


def rank(folds: dict[str, list[Fold]], design: Design) -> ModelComparison:
    """Return the models' scores, highest first, and then those that failed."""
    scores = {name: _summarise(folds[name], design) for name in folds}
    failed = {name: score for name, score in scores.items() if score.error}
    names = sorted((name for name in scores if name not in failed), key=lambda n: -scores[n].mean)
    if not names:
        reasons = (f"{name}: {score.error}" for name, score in failed.items())
        raise ValueError("\n".join(["Every model failed.", *reasons]))
    eligible = (name for name in names if scores[name].reliable and scores[name].mean > -np.inf)
    best = next(eligible, None)
    top = names[0] if best is None else best
    ranked = {
        name: _against(scores[name], folds[name], scores[top], folds[top], design) for name in names
    }
    spaces = {name: [fold.space for fold in folds[name]] for name in names}
    return ModelComparison(ranked | failed, best, caveats(spaces))


def _summarise(folds: list[Fold], design: Design) -> ModelScore:
    problems = [text for fold in folds if not fold.error for text in fold.estimate.problems]
    messages = tuple(dict.fromkeys(problems + [text for fold in folds for text in fold.warnings]))
    fold_means = np.array([np.nan if fold.error else fold.estimate.mean for fold in folds])
    if errors := [fold.error for fold in folds if fold.error]:
        error = f"Failed on {len(errors)} of {len(folds)} folds. {errors[0]}"
        return ModelScore(warnings=messages, error=error, fold_means=fold_means)
    estimates = [fold.estimate for fold in folds]
    mc_error = design.mc_error(
        [estimate.mc_error for estimate in estimates], same_model=folds[0].frozen
    )
    mean = float(design.fold_shares @ fold_means)
    n_features = float(np.mean([estimate.n_features for estimate in estimates]))
    return ModelScore(
        mean=mean,
        std_error=design.std_error([estimate.per_sample for estimate in estimates], mc_error),
        bits_per_component=float(-mean / n_features / np.log(2)),
        mc_error=mc_error,
        reliable=not problems,
        fit_time=float(np.mean([fold.fit_time for fold in folds])),
        score_time=float(np.mean([fold.score_time for fold in folds])),
        n_features=n_features,
        warnings=messages,
        fold_means=fold_means,
    )


def _against(
    score: ModelScore, folds: list[Fold], top: ModelScore, top_folds: list[Fold], design: Design
) -> ModelScore:
    if top.mean == -np.inf:
        return replace(score, difference=0.0, difference_error=np.inf)
    if score is top:
        return replace(score, difference=0.0, difference_error=0.0, within_noise=True)
    pairs = zip(folds, top_folds, strict=True)
    with np.errstate(invalid="ignore"):  # both models may give a row no density
        gaps = [ours.estimate.per_sample - theirs.estimate.per_sample for ours, theirs in pairs]
    error = design.std_error(gaps, float(np.hypot(score.mc_error, top.mc_error)))
    difference = score.mean - top.mean
    is_noise = bool(np.isfinite(difference) and abs(difference) <= design.noise_threshold * error)
    return replace(score, difference=difference, difference_error=error, within_noise=is_noise)
