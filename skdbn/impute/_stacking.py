"""Fit several kinds of model to a table, and weigh them by their error on cells hidden from them.

A team has one model of each kind. The first team sees all cells. Each later one lacks some, on
which its models are tested. All teams then fill the gaps together.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from skdbn._data.frames import with_gaps
from skdbn._data.steps import column_grids
from skdbn._data.strays import stray_fences
from skdbn._data.summaries import column_moments
from skdbn._estimator.base import model_of
from skdbn._estimator.draw import draw_seed
from skdbn._mixtures.em import are_crowded
from skdbn._runtime.blas import single_threaded_blas
from skdbn._runtime.blocks import dense, row_slices
from skdbn._runtime.rows import Rows, as_counts
from skdbn.baselines._sizes import fits_of_sizes
from skdbn.baselines.latent_class import LatentClassModel
from skdbn.impute._blend import Blend, ColumnFacts, Team
from skdbn.impute._gaussians import GaussianFiller, Relations
from skdbn.impute._guesses import Entries, guess_of
from skdbn.rbm.mixed import MixedRBM

_HIDDEN_SHARE = 0.15  # of the cells
_TESTED_ROWS = 5000  # the most, in a team's test and in the fit of its Gaussians
_ENOUGH_TESTS = 100  # hidden cells of a column, after which no other team is fitted
_MOST_TESTED_TEAMS = 3
_PRIOR_TESTS = 60  # a column's errors count as much as all columns' once it has this many
_EVENNESS = 1.0  # how far the weights lean towards equal ones, in tests

_N_HIDDEN = 64
_UPDATES = 200, 700  # the fewest, and the most until `_FEWEST_EPOCHS` take more
_UPDATES_PER_ROW = 0.8
_FEWEST_EPOCHS = 5
_MOST_EPOCHS = 80
_RATE = 0.015
_PRIOR_PRECISION = 2.0
_CLASSES = 1, 8, 30, 80
_EM_STEPS = 10
_ROWS_PER_CLASS = 4

_MOST_GAUSSIAN_COLUMNS = 100  # a row's cost grows as their cube
_MOST_INDICATORS = 24
_COMMON_SHARE = 0.02
_GAUSSIANS = 1, 4, 10
_MOST_MEANS = 160  # of a mixture, in all its components: another bound on the cost
_FLOORS = 0.003, 0.05  # variances of a number and of an indicator
_RELATION_STEPS = 40


def fit_blend(table: Any, weight: np.ndarray | None, rng: np.random.Generator) -> Blend:
    """Return the blend for an `unframed` table. Its first model reads such tables."""
    weight = as_counts(weight)
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore")  # the first RBM says the same of the table
        reader = model_of(LatentClassModel(max_iter=1, tol=0).fit(table, sample_weight=weight))
        values = dense(reader.read(table).values)
    alphabets = [own.alphabet or () for own in reader.record.schema.types]
    facts = _facts(values, np.array(list(map(len, alphabets))), weight)
    rows = facts.trusted(values)
    if (is_stray := np.isnan(rows) & ~np.isnan(values)).any():
        table = with_gaps(table, is_stray)

    first = _rbm(len(Rows.of(rows, weight)), rng).fit(table, sample_weight=weight)
    teams = [_team(rows, weight, facts, rng, first)]
    tests = []
    n_tests = _HIDDEN_SHARE * min(len(rows), _TESTED_ROWS)
    for _ in range(min(int(np.ceil(_ENOUGH_TESTS / n_tests)), _MOST_TESTED_TEAMS)):
        index, is_hidden = _hidden_cells(rows, rng)
        holed = rows.copy()
        holed[index] = np.where(is_hidden, np.nan, rows[index])
        teams.append(_team(holed, weight, facts, rng))
        tests.append((teams[-1], holed[index], rows[index], _some(weight, index)))

    with single_threaded_blas():
        blend = Blend(facts, teams, _stacking_weights(tests, facts), None)
        return _with_relations(blend, rows, weight, tests[0], rng)


def _some(weight: np.ndarray | None, index: np.ndarray) -> np.ndarray:
    return np.ones(len(index)) if weight is None else weight[index]


def _facts(values: np.ndarray, n_labels: np.ndarray, weight: np.ndarray | None) -> ColumnFacts:
    entries = Entries(n_labels)
    numbers = values[:, entries.numeric]
    fences = stray_fences(numbers)
    numbers = np.where((numbers < fences[0]) | (numbers > fences[1]), np.nan, numbers)
    centre, scale, _ = column_moments(numbers, weight)
    extremes = np.array([np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)])
    shares = np.zeros(entries.width)
    for column in np.flatnonzero(n_labels).tolist():
        codes = values[~np.isnan(values[:, column]), column].astype(np.intp)
        counts = np.bincount(codes, minlength=n_labels[column])
        counts[counts.argmax()] = 0  # which the other labels imply
        shares[entries.place(column)] = counts / len(codes)
    common = np.argsort(-shares, kind="stable")[:_MOST_INDICATORS]
    common = common[shares[common] > _COMMON_SHARE]
    return ColumnFacts(
        n_labels, centre, scale, extremes, fences, column_grids(numbers, weight), common
    )


def _hidden_cells(rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows' numbers, and which of their cells to hide. No column loses all."""
    index = rng.permutation(len(rows))[:_TESTED_ROWS]
    is_seen = ~np.isnan(rows[index])
    is_hidden = is_seen & (rng.random(is_seen.shape) < _HIDDEN_SHARE)
    return index, is_hidden & (is_seen.cumsum(axis=0) > 1)


def _rbm(n_rows: int, rng: np.random.Generator) -> MixedRBM:
    """Contrastive divergence learns each cell given the others, which is all that is asked."""
    n_updates = min(
        np.clip(_UPDATES_PER_ROW * n_rows, *_UPDATES), _MOST_EPOCHS * np.ceil(n_rows / 100)
    )
    return MixedRBM(
        _N_HIDDEN,
        n_iter=max(int(n_updates / np.ceil(n_rows / 100)), _FEWEST_EPOCHS),
        batch_size=100,
        algorithm="cd",
        learning_rate=_RATE,
        weight_decay=_PRIOR_PRECISION / n_rows,
        random_state=draw_seed(rng),
    )


def _team(
    rows: np.ndarray,
    weight: np.ndarray | None,
    facts: ColumnFacts,
    rng: np.random.Generator,
    rbm: MixedRBM | None = None,
) -> Team:
    n_labels = facts.n_labels
    stated = {k: range(n_labels[k]) for k in np.flatnonzero(n_labels).tolist()}
    coded: dict[str, Any] = {"categorical_features": n_labels > 0, "categories": stated or "auto"}
    n_rows = len(Rows.of(rows, weight))
    rbm = rbm or _rbm(n_rows, rng).set_params(**coded).fit(rows, sample_weight=weight)
    blank = LatentClassModel(max_iter=_EM_STEPS, tol=0, **coded)
    sizes = np.clip(_CLASSES, 1, max(1, len(rows) // _ROWS_PER_CLASS)).tolist()
    mixtures = fits_of_sizes(blank, sizes, rows, weight, rng)
    models = [rbm, *(_without_lone_classes(model, len(rows)) for model in mixtures)]
    team = Team(models, [])
    n_numeric = len(facts.centre)
    if not 0 < n_numeric <= _MOST_GAUSSIAN_COLUMNS:
        return team

    index = rng.permutation(len(rows))[:_TESTED_ROWS]
    with single_threaded_blas():
        guess = guess_of(models[2], rows[index], facts.entries)
        holed = facts.for_gaussians(rows[index])
        rough = np.hstack([facts.standard(facts.entries.rows(guess)), guess[:, facts.indicators]])
        floors = np.repeat(_FLOORS, [n_numeric, len(facts.indicators)])
        counts = _some(weight, index)
        gaussians = [
            GaussianFiller.fit(holed, rough, counts, k, _EM_STEPS, len(floors), floors, rng)
            for k in _GAUSSIANS
            if k == 1 or (k * len(floors) <= _MOST_MEANS and k * _ROWS_PER_CLASS <= len(index))
        ]
    return replace(team, gaussians=gaussians)


def _without_lone_classes(model: LatentClassModel, n_rows: int) -> LatentClassModel:
    old = model.record_
    is_kept = are_crowded(old.weights * n_rows)
    model.record_ = replace(
        old,
        weights=old.weights[is_kept] / old.weights[is_kept].sum(),
        means=old.means[is_kept],
        variances=old.variances[is_kept],
        probabilities=[table[is_kept] for table in old.probabilities],
    )
    return model


Test = tuple[Team, np.ndarray, np.ndarray, np.ndarray]  # rows without and with cells, and weights


def _stacking_weights(tests: list[Test], facts: ColumnFacts) -> np.ndarray:
    """Return the weights under which the mean of the kinds has the least squared error."""
    entries = facts.entries
    n_kinds = len(tests[0][0].of_cells) + len(tests[0][0].gaussians)
    products = np.zeros((len(entries.sizes), n_kinds, n_kinds))  # of the kinds' errors
    counts = np.zeros(len(entries.sizes))
    units = np.ones(entries.width)
    units[entries.firsts[entries.numeric]] = facts.scale
    for team, holed, whole, weight in tests:
        for part in row_slices(len(holed), n_kinds * entries.width):
            is_hidden = np.isnan(holed[part]) & ~np.isnan(whole[part])
            errors = (team.guesses(holed[part], facts) - entries.of(whole[part])) / units
            errors *= np.sqrt(weight[part, None] / weight.mean())
            for column, hidden in enumerate(is_hidden.T):
                own = errors[:, hidden, entries.place(column)].reshape(n_kinds, -1)
                products[column] += own @ own.T
            counts += is_hidden.sum(axis=0)

    best = products.diagonal(axis1=1, axis2=2).min(axis=1)
    products *= (counts / np.maximum(best, np.finfo(np.float32).tiny))[:, None, None]
    # A column that one kind fills exactly says nothing about the others.
    usual = (
        products / np.maximum(products.max(axis=(1, 2)) / np.maximum(counts, 1), 1)[:, None, None]
    )
    usual = usual.sum(axis=0) / max(counts.sum(), 1)
    weights = []
    for own in products + _PRIOR_TESTS * usual + _EVENNESS * np.eye(n_kinds):
        variances, axes = np.linalg.eigh(own / own.diagonal().min())
        root = np.sqrt(np.maximum(variances, 0))[:, None] * axes.T
        # The least w'Aw with a fixed sum lies along the least of w'Aw + (sum(w) - 1)**2.
        found = nnls(np.vstack([root, np.ones(n_kinds)]), np.eye(n_kinds + 1)[-1])[0]
        weights.append(found / found.sum())
    return np.transpose(weights)


def _with_relations(
    blend: Blend, rows: np.ndarray, weight: np.ndarray | None, test: Test, rng: np.random.Generator
) -> Blend:
    """Add the exact sums among the columns, if they hold in the hidden cells.

    A weighted mean keeps none exactly. A Gaussian without a prior finds them, and in few rows also
    some that are not there.
    """
    team, holed, whole, counts = test
    facts = blend.facts
    if not team.gaussians or not _may_be_related(team.gaussians[0], len(holed)):
        return blend
    plain = replace(blend, teams=[team]).means(holed)
    given, rough, truth = map(facts.standard, (holed, plain, whole))
    gaussian = GaussianFiller.fit(given, rough, counts, 1, _RELATION_STEPS, 0, None, rng)
    related = replace(blend, relations=Relations.of(gaussian))
    before, after = (
        np.sqrt(counts @ np.nan_to_num(np.square(facts.standard(filled) - truth))).sum()
        for filled in (plain, related.related(holed, plain))
    )
    return related if after < before else blend


def _may_be_related(gaussian: GaussianFiller, n_rows: int) -> bool:
    """Tell whether any direction is about as thin as the prior allows."""
    return bool(gaussian.variances.min() < _FLOORS[1] + 2 * gaussian.means.size / n_rows)
