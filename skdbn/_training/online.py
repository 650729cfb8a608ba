"""One more pass over a chunk of rows, with the chains and the optimiser of the last."""

from typing import Any, NamedTuple

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._mixtures.of_units import MAX_CLUSTERED_ROWS
from skdbn._runtime.crew import product_threads
from skdbn._runtime.rows import Rows
from skdbn._training.contrastive import Trainer
from skdbn._training.jumping import Jumping
from skdbn._training.recipe import Recipe
from skdbn._training.schedule import CHAIN_START_ROWS

N_TYPICAL = 256  # rows that are kept, to place and check the annealing
_FULL_BATCH = 100


class History(NamedTuple):
    """What the earlier passes left."""

    state: dict[str, Any] | None  # of their trainer
    typical: np.ndarray | None  # standardised rows
    n_passes: int
    n_rows: int


def one_pass(
    layer: Layer,
    rows: Rows,
    recipe: Recipe,
    history: History,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Trainer:
    rows = rows.as_copies()
    with product_threads(n_jobs), np.errstate(all="ignore"):
        jumping = _jumping(layer, rows, history, rng) if recipe.jumps else None
        if history.state:
            trainer = Trainer(layer, recipe, history.state["chains"], rng, jumping)
            trainer.resume(history.state)
        else:
            start = layer.scales.encode(rows.sample(CHAIN_START_ROWS, rng))
            trainer = Trainer(layer, recipe, start, rng, jumping)
        if rows.gaps:
            rows.gaps.follow(trainer.layer, jumping)
        # A few rows give a noisy gradient, and so a shorter step.
        rate_factor = min(1.0, len(rows) / min(recipe.batch_size, _FULL_BATCH)) ** 0.5
        for batch in rows.epoch(recipe.batch_size, rng):
            trainer.step(batch, rate_factor)
    trainer.check_not_diverged()
    return trainer


def _jumping(layer: Layer, rows: Rows, history: History, rng: np.random.Generator) -> Jumping:
    """Keep the last pass's clusters, except each time the passes or the rows have doubled."""
    state = (history.state or {}).get("jumping")
    has_doubled = history.n_passes.bit_count() <= 1 or len(rows) >= history.n_rows
    if state and not has_doubled:
        return Jumping.resumed(state, layer, rng)
    sample = rows.sample(MAX_CLUSTERED_ROWS, rng)
    if history.typical is not None:
        sample = np.vstack([sample, history.typical])
    return Jumping.among(sample, layer, rng)


def mixed_typical(rows: Rows, history: History, rng: np.random.Generator) -> np.ndarray:
    """Return standardised rows that sample all chunks so far, each by its size."""
    new = rows.sample(N_TYPICAL, rng)
    old = history.typical
    if old is None:
        return new
    n_new = rng.binomial(N_TYPICAL, len(rows) / (len(rows) + history.n_rows))
    new = new[: max(n_new, N_TYPICAL - len(old))]
    return rng.permutation(np.concatenate([new, old[: N_TYPICAL - len(new)]]))
