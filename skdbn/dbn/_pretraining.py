"""From a predictor's `layers` to a fitted net, and from that to a feed-forward network."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from skdbn._codecs.diagonal import Diagonal
from skdbn._codecs.linear import Whitener
from skdbn._data.schema import BitSchema
from skdbn._estimator.wrappers import unwrap
from skdbn._runtime.rows import Rows
from skdbn.dbn._backprop import Network
from skdbn.dbn._inputs import Scaling
from skdbn.dbn._layers import blank_layers, fit_greedily, is_binary_layer
from skdbn.dbn.deep_belief_net import DeepBeliefNet
from skdbn.rbm._base import BaseRBM
from skdbn.rbm.gaussian import GaussianRBM
from skdbn.rbm.mean_covariance import MeanCovarianceRBM

_IDLE_SPREAD = 0.5  # of a unit's logit over the rows
_GLOROT_GAIN = 4 * np.sqrt(6)  # Glorot and Bengio's, for sigmoid units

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


def use_feature_recipe(layer: BaseRBM, k: int, layer_params: dict[str, Any] | None) -> None:
    """Make layer `k` train for sparse features, except where `layer_params` says otherwise."""
    for name, value in _FEATURE_RECIPE.items():
        setattr(layer, name, (layer_params or {}).get(f"layer{k}__{name}", value))
    if layer.optimizer == "sgd" and layer.learning_rate == "auto":
        layer.learning_rate = _FEATURE_SGD_RATE


def check_reads_numbers(first: BaseRBM, name: str, kind: str) -> None:
    """Refuse a first layer whose features are not sigmoids of scaled columns."""
    if isinstance(first, MeanCovarianceRBM):
        raise ValueError(
            f"A MeanCovarianceRBM cannot be the first layer of a {name}, since its features are "
            f"quadratic in the rows. Put it, or its DeepBeliefNet, before another {kind}."
        )
    if not (is_binary_layer(first) or isinstance(first, GaussianRBM)):
        raise ValueError(
            f"A {type(first).__name__} cannot be the first layer of a {name}. Give sizes as the "
            f"layers and put a OneHotEncoder before the {kind}, or put a DeepBeliefNet before "
            f"another {kind}."
        )


def fit_binary_layers(layers: list[BaseRBM], rows: Rows) -> DeepBeliefNet:
    """Train greedily on rows that are scaled to [0, 1] already."""
    fit_greedily(layers, blank_layers(layers, BitSchema(rows.data.shape[1]), len(rows)), rows)
    return DeepBeliefNet.from_layers(layers, random_state=0)


def input_scaling(net: DeepBeliefNet) -> Scaling:
    """Return how the net's first layer reads rows."""
    standardiser = net.record_.first.layer().standardiser
    if isinstance(standardiser, Diagonal | Whitener):
        return Scaling(standardiser.centre, 1 / standardiser.unit, False)
    low, high = net.record_.schema.pair or (0, 1)
    ones = np.ones(net.n_features_in_)
    return Scaling(low * ones, ones / (high - low), True)


def unrolled(net: DeepBeliefNet) -> Network:
    """Return the hidden layers that compute `net.transform` from `input_scaling`'s inputs."""
    stack = net.record_.stack()
    machines = (*stack.recognition, stack.top)
    weights = [machine.weights for machine in machines]
    # A learned covariance goes into the weights, so that all inputs have the same spread.
    first = net.record_.first.layer()
    if isinstance(first.standardiser, Whitener):
        weights[0] = weights[0] @ first.parameters()["filters"] @ first.standardiser.matrix.T
    else:
        weights[0] = first.scales.encode(weights[0])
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
        bound = _GLOROT_GAIN / np.sqrt(sum(weights.shape))
        noise = rng.uniform(-bound, bound, weights.shape) * is_idle[:, None]
        started.weights.append(weights + noise)
        started.biases.append(bias - noise @ states.mean(axis=0))
        states = expit(states @ started.weights[-1].T + started.biases[-1])
    return started


def with_outputs(hidden: Network, biases: np.ndarray) -> Network:
    """Add an output layer that ignores the rows."""
    weights = np.zeros((len(biases), hidden.widths[-1]))
    return Network([*hidden.weights, weights], [*hidden.biases, biases])
