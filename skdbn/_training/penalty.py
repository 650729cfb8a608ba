"""Choose the weight decay from how much better the training rows score than held-out ones.

That optimism is about the number of well-determined weights over the number of rows. MacKay's
(1992) rule sets a prior's strength so that its pull on all weights together is that large. Both
kinds of rows share log Z, so the rule needs neither that nor chains in equilibrium.
"""

from dataclasses import replace

import numpy as np

from skdbn._machines.layer import Layer
from skdbn._training.curve import SURE_ERRORS, Checkpoint
from skdbn._training.recipe import Recipe

_FACTOR = 2.0  # times MacKay's, since the noise of the steps fills idle weights
# A Gaussian prior strong enough to clear the idle weights would also flatten the few large ones.
_DECAY_SCALE = 2.5  # times the root mean square of the weights
_STEP = 0.7  # a stronger decay lowers the optimism, so a whole step would overshoot


def optimism(point: Checkpoint, early: Checkpoint) -> float:
    """Return the nats by which a training row surely outscores a held-out row that is as easy.

    The `early` scores, from before any overfitting, show how easy each row is.
    """
    scores, ease = (np.append(own.train_scores, own.scores) for own in (point, early))
    is_trained = np.arange(len(scores)) < len(point.train_scores)
    design = np.column_stack([is_trained, np.ones(len(scores)), ease - ease.mean()])
    fit = np.linalg.lstsq(design, scores, rcond=None)[0]
    error = np.std(scores - design @ fit) * np.sqrt(1 / is_trained.sum() + 1 / len(point.scores))
    # The same rows are used at every look, so their luck never averages out.
    return float(fit[0] - SURE_ERRORS * error)


def next_decay(first: Recipe, recipe: Recipe, layer: Layer, optimism: float) -> Recipe:
    """Move the decay towards that whose pull the optimism asks for.

    Once the `first` decay pulls too little, the prior becomes a Student-t one.
    """
    couplings = [own for own in recipe.priced(layer).values() if own.ndim > 1]
    squares = np.concatenate([np.square(own, dtype=float).ravel() for own in couplings])

    def pull(scale: float | None) -> float:
        return float(np.sum(squares / (1 + squares / (scale or np.inf) ** 2)))

    wanted = _FACTOR * optimism
    is_enough = wanted <= first.weight_decay * pull(first.decay_scale)
    if not squares.any() or (is_enough and not recipe.is_decay_raised):
        return recipe
    scale = first.decay_scale
    if scale is None and first.may_spare_large:
        scale = _DECAY_SCALE * float(np.sqrt(squares.mean()))
    now = recipe.weight_decay * pull(recipe.decay_scale)
    decay = max((now + _STEP * (wanted - now)) / pull(scale), first.weight_decay)
    return replace(recipe, weight_decay=decay, decay_scale=scale, is_decay_raised=True)
