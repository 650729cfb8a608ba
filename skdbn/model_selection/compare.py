"""Compare density models by cross-validated log-likelihood."""

from collections.abc import Mapping
from typing import Any

from joblib import delayed
from sklearn import get_config
from sklearn.exceptions import FitFailedWarning

from skdbn._estimator.parameters import RandomState, check_run_options
from skdbn._inference.results import LikelihoodWarning
from skdbn._runtime.parallel import results_in_order
from skdbn._runtime.progress import progress
from skdbn._runtime.warn import warn
from skdbn.model_selection._folds import Fold, run_fold
from skdbn.model_selection._ranking import rank
from skdbn.model_selection._splits import Data, Split, check_data, make_splits
from skdbn.model_selection._statistics import Design
from skdbn.model_selection.results import ModelComparison


def compare_models(
    models: Mapping[str, Any],
    X: Any,
    *,
    y: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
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
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The data, which may hold labels if the models take them.
    y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
        What conditional models score, given `X`; they are never ranked with other models.
        Otherwise labels, for stratified splitters and supervised transformers.
    groups : array-like of shape (n_samples,), default=None
        Marks rows that depend on each other, such as patches of one image. An integer `cv` keeps
        each group in one fold, and the standard errors count groups instead of rows. A search
        inside a model gets them too, if its splitter takes groups.
    sample_weight : array-like of shape (n_samples,), default=None
        How many copies each row counts as, in the fits, the means and the errors. The copies of a
        row stay in one fold, and a row of weight 0 is left out. The weights reach the fits and the
        scoring of any search inside a model, with no need for metadata routing. A model that
        cannot take them fails.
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
        If the models differ in which columns they take for discrete, if pipelines score in
        different spaces, or if a fold is left out because its test rows have no weight.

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
    data = check_data(X, y, groups, sample_weight)
    splits = make_splits(cv, data, random_state)
    design = Design([split.test for split in splits], data.groups, data.weight)
    result = rank(_run_folds(models, data, splits, n_jobs, verbose), design)
    _warn_about(result)
    return result


def _check_models(models: Any) -> None:
    if not isinstance(models, Mapping) or not models:
        raise ValueError(f"models must be a non-empty dict of name: estimator; got {models!r}.")
    for name, model in models.items():
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise TypeError(f"models[{name!r}] must be an estimator instance; got {model!r}.")


def _run_folds(
    models: Mapping[str, Any], data: Data, splits: list[Split], n_jobs: int | None, verbose: int
) -> dict[str, list[Fold]]:
    # Fold by fold, so that slow and fast models alternate and the time left is about right.
    tasks = [(name, split) for split in splits for name in models]
    config = get_config()
    folds: dict[str, list[Fold]] = {name: [] for name in models}
    with progress("Comparing models", len(tasks), verbose) as advance:
        calls = (delayed(run_fold)(models[name], data, split, config) for name, split in tasks)
        for outcome, (name, _) in zip(results_in_order(calls, n_jobs), tasks, strict=True):
            folds[name].append(outcome)
            advance(1)
    return folds


def _warn_about(result: ModelComparison) -> None:
    for caveat in result.caveats:
        warn(caveat)
    for name, score in result.items():
        if score.error:
            warn(f"{name} has no score. {score.error}", FitFailedWarning)
        elif not score.reliable:
            message = f"The likelihood of {name} is not reliable, so it cannot be the best model."
            warn(f"{message} {score.warnings[0]}", LikelihoodWarning)
