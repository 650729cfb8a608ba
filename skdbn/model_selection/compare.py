"""Compare density models by cross-validated log-likelihood."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from joblib import delayed
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import check_consistent_length

from skdbn._estimator.data import check_not_masked
from skdbn._estimator.parameters import RandomState, check_integer, check_run_options, make_rng
from skdbn._runtime.parallel import results_in_order
from skdbn._runtime.progress import progress
from skdbn._runtime.warn import warn
from skdbn.likelihood.results import LikelihoodWarning
from skdbn.model_selection._folds import Fold, run_fold
from skdbn.model_selection._statistics import Design
from skdbn.model_selection.results import ModelComparison, ModelScore


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    *,
    y: Any = None,
    groups: Any = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: int = 0,
) -> ModelComparison:
    """Fit and score every model on the same folds, and rank them by test log-likelihood.

    Parameters
    ----------
    models : dict of str to estimator
        Anything whose `score_samples` is a normalised log-likelihood, scikit-learn's
        `GaussianMixture` and `KernelDensity` included, also in a pipeline or a search. Each is
        cloned for each fold; a `FrozenEstimator` is scored as it is.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The data.
    y : array-like of shape (n_samples,), default=None
        Labels, for stratified splitters and supervised transformers.
    groups : array-like of shape (n_samples,), default=None
        Marks rows that depend on each other, such as patches of one image. An integer `cv` keeps
        each group in one fold, and the standard errors count groups instead of rows. A search
        inside a model gets them too, if its splitter takes groups.
    cv : int, splitter or iterable of (train, test) indices, default=5
        An integer is the number of folds, which are shuffled.
    n_jobs : int, default=None
        Fits to run at once, through joblib. None is 1, or what `joblib.parallel_config` says.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the folds of an integer `cv`. The models have their own seeds.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    ModelComparison
        Prints as a table, and has `best`, `to_frame()` and `plot()`.

    Warns
    -----
    LikelihoodWarning
        If a model's score is not reliable. Such a model is never `best`.
    FitFailedWarning
        If a model raised an exception. If all did, ValueError is raised instead.
    UserWarning
        If probabilities are ranked against densities, or pipelines score in different spaces.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.mixture import GaussianMixture
    >>> from sklearn.neighbors import KernelDensity
    >>> from skdbn import compare_models
    >>> models = {"mixture": GaussianMixture(2, random_state=0), "kernel": KernelDensity()}
    >>> compare_models(models, load_iris().data, random_state=0).best
    'mixture'
    """
    _check_models(models)
    check_run_options(n_jobs, verbose)
    X, y, groups = _check_data(X, y, groups)
    splits = _make_splits(cv, X, y, groups, random_state)
    units = np.arange(X.shape[0]) if groups is None else np.unique(groups, return_inverse=True)[1]
    design = Design([units[test] for _, test in splits])
    folds = _run_folds(models, (X, y, groups), splits, n_jobs, verbose)
    scores = {name: _summarise(folds[name], design) for name in models}
    result = _rank(scores, folds, design)
    _warn_about(result)
    return result


def _check_models(models: Any) -> None:
    if not isinstance(models, Mapping) or not models:
        raise ValueError(f"models must be a non-empty dict of name: estimator; got {models!r}.")
    for name, model in models.items():
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise TypeError(f"models[{name!r}] must be an estimator instance; got {model!r}.")


def _check_data(X: Any, y: Any, groups: Any) -> tuple[Any, Any, Any]:
    """Make the data indexable by row. The values are left to the models, which may impute."""
    for name, values in {"X": X, "y": y, "groups": groups}.items():
        check_not_masked(values, name)
    if sparse.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "columns"):
        X = np.asanyarray(X)
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"X must be a non-empty table of rows and features; got shape {X.shape}.")
    y, groups = (None if labels is None else np.asarray(labels) for labels in (y, groups))
    check_consistent_length(X, y, groups)
    return X, y, groups


def _make_splits(
    cv: Any, X: Any, y: Any, groups: Any, random_state: RandomState
) -> list[tuple[np.ndarray, np.ndarray]]:
    seed = int(make_rng(random_state).integers(2**31))
    if cv is None or isinstance(cv, Integral):
        check_integer("cv", cv, 2, also=[None])
        cv = (KFold if groups is None else GroupKFold)(cv or 5, shuffle=True, random_state=seed)
    rows = np.arange(X.shape[0])
    splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]
    if not splits or not all(len(test) for _, test in splits):
        raise ValueError("cv must give at least one split, and test rows in each.")
    return splits


def _run_folds(
    models: Mapping[str, Any], data: tuple[Any, ...], splits: list, n_jobs: int | None, verbose: int
) -> dict[str, list[Fold]]:
    # Fold by fold, so that slow and fast models alternate and the time left is about right.
    tasks = [(name, split) for split in splits for name in models]
    config = get_config()
    folds: dict[str, list[Fold]] = {name: [] for name in models}
    with progress("Comparing models", len(tasks), verbose) as advance:
        calls = (delayed(run_fold)(models[name], *data, *split, config) for name, split in tasks)
        for outcome, (name, _) in zip(results_in_order(calls, n_jobs), tasks, strict=True):
            folds[name].append(outcome)
            advance(1)
    return folds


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
    mean = float(design.weights @ fold_means)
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


def _rank(
    scores: dict[str, ModelScore], folds: dict[str, list[Fold]], design: Design
) -> ModelComparison:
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
    return ModelComparison(ranked | failed, best, _caveats({name: folds[name] for name in names}))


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


def _caveats(folds: dict[str, list[Fold]]) -> tuple[str, ...]:
    caveats = []
    discrete = [name for name in folds if any(fold.discrete for fold in folds[name])]
    densities = [name for name in folds if not all(fold.discrete for fold in folds[name])]
    if discrete and densities:
        caveats.append(
            f"Probabilities ({_listed(discrete)}) do not compare with densities "
            f"({_listed(densities)}): a density can be arbitrarily high on discrete data. Compare "
            "models of one kind."
        )
    if len(spaces := _group_by_space(folds)) > 1:
        caveats.append(
            f"The models score in different spaces ({' | '.join(map(_listed, spaces))}), so their "
            "scores do not compare. Give the pipelines the same preprocessing, or use "
            "TransformedDensity(transformer, estimator) to score in the units of X."
        )
    return tuple(caveats)


def _group_by_space(folds: dict[str, list[Fold]]) -> list[list[str]]:
    spaces: list[list[str]] = []
    for name in folds:
        for members in spaces:
            pairs = zip(folds[name], folds[members[0]], strict=True)
            if all(ours.space.matches(theirs.space) for ours, theirs in pairs):
                members.append(name)
                break
        else:
            spaces.append([name])
    return spaces


def _listed(names: list[str]) -> str:
    return ", ".join(map(str, names))


def _warn_about(result: ModelComparison) -> None:
    for caveat in result.caveats:
        warn(caveat)
    for name, score in result.items():
        if score.error:
            warn(f"{name} has no score. {score.error}", FitFailedWarning)
        elif not score.reliable:
            message = f"The likelihood of {name} is not reliable, so it cannot be the best model."
            warn(f"{message} {score.warnings[0]}", LikelihoodWarning)
