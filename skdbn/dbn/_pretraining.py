"""From a classifier's `layers` to a fitted net, and from that to a feed-forward network."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from skdbn._estimator.wrappers import unwrap
from skdbn._machines.gaussian import GaussianMachine
from skdbn._training.backprop import Network
from skdbn._training.backprop_inputs import Scaling
from skdbn._training.source import Source
from skdbn.dbn._layers import fit_greedily
from skdbn.dbn.deep_belief_net import DeepBeliefNet
from skdbn.rbm._base import BaseRBM

_IDLE_SPREAD = 0.5

# The layers' own defaults give better likelihoods, but dense features that classify worse.
_FEATURE_RECIPE = {"algorithm": "cd", "optimizer": "sgd", "weight_decay": 2e-4}
_FEATURE_SGD_RATE = 0.05


def fitted_net(layers: Any) -> DeepBeliefNet | None:
    """Return the fitted net that `layers` is or wraps, if any."""
    inner = unwrap(layers)
    if inner.steps or not isinstance(inner.model, DeepBeliefNet):
        return None
    if inner.is_frozen:
        check_is_fitted(inner.model)
    return inner.model if hasattr(inner.model, "layers_") else None


@contextmanager
def ignoring_variance_floor() -> Iterator[None]:
    """Silence a warning that concerns the likelihood alone."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A variance floor decides the score")
        yield


def use_feature_recipe(layer: BaseRBM, k: int, layer_params: dict[str, Any] | None) -> None:
    """Make layer `k` train for sparse features, except where `layer_params` says otherwise."""
    for name, value in _FEATURE_RECIPE.items():
        setattr(layer, name, (layer_params or {}).get(f"layer{k}__{name}", value))
    if layer.optimizer == "sgd" and layer.learning_rate == "auto":
        layer.learning_rate = _FEATURE_SGD_RATE


def fit_binary_layers(layers: list[BaseRBM], source: Source) -> DeepBeliefNet:
    """Train greedily on rows that `source` rescales as it reads: sparse ones stay sparse."""
    widths = [source.width, *(layer.n_components for layer in layers)]
    for layer, width in zip(layers, widths, strict=False):
        layer._recipe(width, len(source))  # refuses a job too large
    blanks = [layer._blank_machine(n, None) for layer, n in zip(layers, widths, strict=False)]
    fit_greedily(layers, blanks, source)
    return DeepBeliefNet.from_layers(layers, random_state=0)


def input_scaling(net: DeepBeliefNet) -> Scaling:
    """Return how the net's first layer reads rows."""
    first = net.layers_[0]._trainable_machine()
    if isinstance(first, GaussianMachine):
        return Scaling(first.centre, 1 / first.unit, False)
    return Scaling(np.zeros(first.n_visible), np.ones(first.n_visible), True)


def unrolled(net: DeepBeliefNet) -> Network:
    """Return the hidden layers that compute `net.transform` from `input_scaling`'s inputs."""
    stack = net._stack()
    machines = (*stack.recognition, stack.top)
    weights = [machine.weights for machine in machines]
    # A learned sigma goes into the weights, so that all inputs have the same spread.
    weights[0] = net.layers_[0]._trainable_machine().rescale(weights[0])
    return Network(weights, [machine.hidden_bias for machine in machines])


def blank(hidden: Network) -> Network:
    """Return hidden layers of the same sizes that know nothing, and so are all idle."""
    return Network([0 * weights for weights in hidden.weights], [0 * b for b in hidden.biases])


def with_idle_units_randomised(
    hidden: Network, states: np.ndarray, rng: np.random.Generator
) -> Network:
    """Add random weights to the units whose logits hardly vary over the rows of `states`.

    An RBM that finds no correlations leaves its weights near zero, where backpropagation stalls.
    """
    started = Network([], [])
    for weights, bias in zip(hidden.weights, hidden.biases, strict=True):
        is_idle = (states @ weights.T).std(axis=0) < _IDLE_SPREAD
        bound = 4 * np.sqrt(6 / sum(weights.shape))  # Glorot and Bengio's, for sigmoid units
        noise = rng.uniform(-bound, bound, weights.shape) * is_idle[:, None]
        started.weights.append(weights + noise)
        started.biases.append(bias - noise @ states.mean(axis=0))
        states = expit(states @ started.weights[-1].T + started.biases[-1])
    return started


def with_softmax(hidden: Network, labels: np.ndarray) -> Network:
    """Add an output layer that predicts the classes' frequencies."""
    counts = np.bincount(labels)
    weights = np.zeros((len(counts), hidden.widths[-1]))
    return Network([*hidden.weights, weights], [*hidden.biases, np.log(counts / len(labels))])
