"""Train RBMs with other packages, a little at a time.

Each function yields, after every few updates, a function that returns the weights and both biases
as `from_parameters` takes them. Batches have 100 rows. `rbms` and `learnergy` need PyTorch.
"""

import logging
from types import SimpleNamespace

import numpy as np
from sklearn import config_context, neural_network

BATCH_SIZE = 100
_ROWS_AT_ONCE = 1000


def _chunks(n_rows, size):
    rng = np.random.default_rng(0)
    while True:
        yield from rng.permutation(n_rows)[: n_rows - n_rows % size].reshape(-1, size)


def scikit_learn(X, n_hidden, rate):
    model = neural_network.BernoulliRBM(
        n_hidden, learning_rate=rate, batch_size=BATCH_SIZE, random_state=0
    )
    for rows in _chunks(len(X), BATCH_SIZE):
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.partial_fit(X[rows])
        yield lambda: (model.components_, model.intercept_visible_, model.intercept_hidden_)


def rbms(X, n_hidden, steps, rate, l2):
    """Take the package's own updates, without its checkpoint files. Labels get its Potts model."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.potts_bernoulli.classes import PBRBM
    from rbms.potts_bernoulli.utils import ensure_zero_sum_gauge
    from rbms.training.pcd import fit_batch_pcd

    def arrays():
        weights = model.weight_matrix.reshape(-1, n_hidden).T
        return weights.numpy(), model.vbias.ravel().numpy(), model.hbias.numpy()

    torch.manual_seed(0)
    data, ones = torch.tensor(X), torch.ones(BATCH_SIZE)
    kind = PBRBM if X.max() > 1 else BBRBM
    model = kind.init_parameters(n_hidden, SimpleNamespace(data=data), "cpu", torch.float32)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, maximize=True)
    chains = model.init_chains(BATCH_SIZE)
    for rows in _chunks(len(X), BATCH_SIZE):
        with torch.no_grad():
            chains, _ = fit_batch_pcd((data[rows], ones), chains, model, steps, 1.0, lambda_l2=l2)
            optimizer.step()
            if kind is PBRBM:
                ensure_zero_sum_gauge(model)
        yield arrays


def learnergy(X, n_hidden, steps, rate, momentum, decay):
    """learnergy has only contrastive divergence."""
    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    torch.manual_seed(0)
    data = torch.tensor(X)
    model = RBM(X.shape[1], n_hidden, steps, rate, momentum, decay)
    for rows in _chunks(len(X), _ROWS_AT_ONCE):
        part = torch.utils.data.TensorDataset(data[rows], torch.zeros(len(rows)))
        model.fit(part, batch_size=BATCH_SIZE, epochs=1)
        yield lambda: tuple(values.detach().numpy() for values in (model.W.T, model.a, model.b))
