"""What a model of an alignment says of its sites: which touch, and what a mutation costs."""

from typing import Any

import numpy as np

from skdbn._data.checks import as_table
from skdbn._data.frames import take_rows, with_names
from skdbn._estimator.wrappers import unwrap
from skdbn._inference.couplings import average_product_corrected

_AVERAGED_ROWS = 300


def contact_scores(model: Any, X: Any) -> np.ndarray:
    """Return a score for each pair of sites, which is high where they are likely to touch.

    It is the Frobenius norm of their effective couplings, less the average product (Dunn, Wahl and
    Gloor, 2008).

    Parameters
    ----------
    model : fitted Boltzmann machine of labels
        Such as a `CategoricalRBM`, also inside a search.
    X : array-like of shape (n_sequences, n_sites)
        The alignment. The couplings are averaged over up to 300 evenly spaced rows of it.

    Returns
    -------
    ndarray of shape (n_sites, n_sites)
        Symmetric, with zeros on the diagonal. Neighbours along the chain score high in any case,
        so it is usual to rank the pairs that are at least five sites apart.

    Examples
    --------
    >>> import numpy as np
    >>> from skdbn import CategoricalRBM
    >>> from skdbn.sequences import contact_scores
    >>> X = np.random.default_rng(0).choice(list("ACGU"), (500, 6))
    >>> X[:, 4] = X[:, 1]
    >>> potts = CategoricalRBM(0, lateral=True, n_iter=20, random_state=0).fit(X)
    >>> int(contact_scores(potts, X)[1].argmax())
    4
    """
    model = _model_of_letters(model, "couplings")
    X = as_table(X)
    rows = take_rows(X, slice(None, None, -(-X.shape[0] // _AVERAGED_ROWS)))
    return average_product_corrected(np.nan_to_num(model.couplings(rows, norm=True)))


def mutation_scan(model: Any, sequence: Any) -> np.ndarray:
    """Return the change in log-likelihood from each mutation of one site.

    Parameters
    ----------
    model : fitted density model of labels
        Such as a `CategoricalRBM` or a `LatentClassModel`, also inside a search. A Boltzmann
        machine needs no log Z for this.
    sequence : str or array-like of shape (n_sites,)
        The aligned sequence to mutate.

    Returns
    -------
    ndarray of shape (n_sites, n_letters)
        Nats; lower is more harmful, and the sequence's own letter has 0. The columns are the sorted
        letters of all sites. A letter that a site does not know has NaN, which
        ``categories="shared"`` avoids.

    Examples
    --------
    >>> from skdbn import LatentClassModel
    >>> from skdbn.sequences import mutation_scan
    >>> X = [list("AC")] * 800 + [list("CC")] * 100 + [list("AA")] * 100
    >>> mutation_scan(LatentClassModel().fit(X), "AC").round(1).tolist()
    [[0.0, -2.2], [-2.2, 0.0]]
    """
    model = _model_of_letters(model, "score_samples")
    own = np.array(list(sequence), object)
    if own.shape != (model.n_features_in_,):
        raise ValueError(
            f"sequence must have the model's {model.n_features_in_} aligned sites; got {own.shape}."
        )
    alphabets = [letters.tolist() for letters in model.categories_]
    letters = sorted({letter for alphabet in alphabets for letter in alphabet})
    sites, mutations = np.nonzero([[x in alphabet for x in letters] for alphabet in alphabets])
    rows = np.tile(own, (1 + len(sites), 1))
    rows[1 + np.arange(len(sites)), sites] = np.array(letters, object)[mutations]
    table = with_names(rows, getattr(model, "feature_names_in_", None))
    is_machine = hasattr(model, "free_energy")
    scores = -model.free_energy(table) if is_machine else model.score_samples(table)
    changes = np.full((len(own), len(letters)), np.nan)
    changes[sites, mutations] = np.where(np.all(rows[1:] == own, axis=1), 0, scores[1:] - scores[0])
    return changes


def _model_of_letters(given: Any, method: str) -> Any:
    inner = unwrap(given)
    model = inner.model
    if inner.steps or not (
        hasattr(model, method) and np.all(getattr(model, "is_categorical_", False))
    ):
        raise TypeError(
            f"model must be a fitted model of labels with a {method} method, such as a "
            f"CategoricalRBM; got {given!r}."
        )
    return model
