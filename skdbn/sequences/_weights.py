"""Weigh sequences so that a group of near copies counts about as one."""

from typing import Any

import numpy as np

from skdbn._data.checks import as_table
from skdbn._data.frames import split_columns
from skdbn._estimator.parameters import check_number, check_run_options
from skdbn._kernels.matches import count_similar
from skdbn._runtime.blocks import row_slices
from skdbn._runtime.parallel import run_tasks

_MOST_LETTERS = 255
_COMPARISONS_PER_TASK = 2**30
_VECTOR = 64  # sites that are compared at once


def sequence_weights(X: Any, identity: float = 0.8, *, n_jobs: int | None = None) -> np.ndarray:
    """Return one over the number of sequences that resemble each, itself included.

    Time grows with the square of the sequences, and memory only with the alignment.

    Parameters
    ----------
    X : array-like of shape (n_sequences, n_sites)
        Aligned letters, or their numbers. Two deletions at a site agree, as do two gaps.
    identity : float, default=0.8
        The least share of the sites at which two sequences agree, if they resemble each other.
    n_jobs : int or None, default=None
        Threads. None and -1 use every core.

    Returns
    -------
    ndarray of shape (n_sequences,)
        For `sample_weight`. Their sum is the effective number of sequences.

    Examples
    --------
    >>> from skdbn.sequences import sequence_weights
    >>> sequence_weights([list("ACDEF"), list("ACDEW"), list("KLMNP")]).tolist()
    [0.5, 0.5, 1.0]
    """
    check_number("identity", identity)
    if identity > 1:
        raise ValueError(f"identity must be a share, from 0 to 1; got {identity!r}.")
    check_run_options(n_jobs, 0)
    if isinstance(X, list | tuple) and X and isinstance(X[0], str):
        X = [list(sequence) for sequence in X]
    columns = split_columns(as_table(X))
    codes = np.zeros((len(columns[0]), -(-len(columns) // _VECTOR) * _VECTOR), np.uint8)
    for k, column in enumerate(columns):
        letters, which = column.factorised()
        if len(letters) > _MOST_LETTERS:
            raise ValueError(
                f"{column.name} has over {_MOST_LETTERS} letters, so X is no alignment."
            )
        codes[:, k] = which + 1
    most_changes = int((1 - identity) * len(columns) + 1e-9)  # (1 - 0.8) * 5 is just under 1
    parts = row_slices(len(codes), codes.size, _COMPARISONS_PER_TASK)
    tasks = [(codes[part], codes, most_changes) for part in parts]
    return 1 / np.concatenate(list(run_tasks(count_similar, tasks, n_jobs)))
