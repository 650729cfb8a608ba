"""Time skdbn beside its peers, and beside the bare matrix products of the same job.

Usage, from the project's root: python -m tests.benchmarks.speed [JOB ...]

Each time is the best of three, interleaved, after a warm-up, with all cores allowed. The PyTorch
packages `rbms` and `learnergy` join in where they are installed. "products" is the time of the
job's dense float32 matrix products alone, as BLAS does them; skdbn can be under it, since it
skips zero and unchanged states.
"""

import contextlib
import importlib.util
import io
import logging
import sys
import time
import warnings
from functools import partial

import numpy as np
from scipy.ndimage import zoom
from sklearn import mixture, neural_network
from sklearn.datasets import load_digits, load_sample_images

import skdbn
from skdbn.images import PatchPreprocessor, sample_patches
from tests import oracles

PCD = {"algorithm": "pcd", "n_gibbs_steps": 1, "optimizer": "sgd", "batch_size": 100}
N_ROWS = 20_000


def digits():
    """Return 28x28 binary digits with about MNIST's share of ink."""
    images = np.pad(zoom(load_digits().images, (1, 2.5, 2.5), order=1), ((0, 0), (4, 4), (4, 4)))
    rows = images.reshape(-1, 784)[np.random.default_rng(0).integers(len(images), size=N_ROWS)]
    return (rows > 9).astype(np.float32)


def patches():
    pixels = sample_patches(load_sample_images().images, 4, N_ROWS, random_state=0)
    return PatchPreprocessor().fit_transform(pixels)


def products(n_times, *shapes):
    """Return work that multiplies matrices of these shapes, (rows, inner, columns), `n_times`."""
    arrays = [[np.ones(s, np.float32) for s in ((m, k), (k, n), (m, n))] for m, k, n in shapes]
    return lambda: [np.matmul(a, b, out=c) for _ in range(n_times) for a, b, c in arrays] and None


def update_products(n_updates, v, h):
    return products(n_updates, (100, v, h), (100, h, v), (100, v, h), (h, 200, v))


def learnergy_fit(name, X, n_hidden, n_epochs, rate):
    """learnergy has only CD, which takes the same products as PCD."""
    import torch
    from learnergy.models import bernoulli, gaussian

    logging.disable(logging.INFO)
    model = getattr(bernoulli if name == "RBM" else gaussian, name)
    data = torch.utils.data.TensorDataset(torch.tensor(X, dtype=torch.float32), torch.zeros(len(X)))
    with contextlib.redirect_stderr(io.StringIO()):
        model(X.shape[1], n_hidden, learning_rate=rate).fit(data, batch_size=100, epochs=n_epochs)


def rbms_fit(X, n_hidden):
    """Run the package's own sampler and gradient, without its checkpoint files."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM

    rows = torch.tensor(X)
    model = BBRBM(
        0.01 * torch.randn(X.shape[1], n_hidden), torch.zeros(X.shape[1]), torch.zeros(n_hidden)
    )
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, maximize=True)
    chains = model.init_chains(100)
    with torch.no_grad():
        for batch in rows[torch.randperm(len(rows))].split(100):
            data = model.init_chains(len(batch), start_v=batch)
            chains = model.sample_state(chains=chains, n_steps=1)
            model.compute_gradient(data=data, chains=chains, centered=False)
            optimizer.step()


def bernoulli_fit():
    X = digits()
    theirs = neural_network.BernoulliRBM(500, learning_rate=0.05, batch_size=100, n_iter=2)
    return {
        "skdbn": partial(skdbn.BernoulliRBM(500, learning_rate=0.05, n_iter=2, **PCD).fit, X),
        "products": update_products(2 * N_ROWS // 100, 784, 500),
        "scikit-learn": partial(theirs.fit, X),
        "rbms": partial(rbms_fit, np.vstack([X, X]), 500),
        "learnergy": partial(learnergy_fit, "RBM", X, 500, 2, 0.05),
    }


def gaussian_fit():
    X = patches()
    return {
        "skdbn": partial(
            skdbn.GaussianRBM(100, sigma=0.65, learning_rate=1e-3, n_iter=10, **PCD).fit, X
        ),
        "products": update_products(10 * N_ROWS // 100, 15, 100),
        "learnergy": partial(learnergy_fit, "GaussianRBM", X, 100, 10, 1e-3),
    }


def forward_ais(model, X):
    layer = oracles.parameters_of(model.set_params(n_iter=2, random_state=0).fit(X))
    (h, v), plain = layer["components"].shape, skdbn.AIS(100, 1000, check=False)
    shapes = [(100, v, h), (100, h, v)] + [(100, v, v)] * ("lateral" in layer)
    return {
        "skdbn": lambda: oracles.build(layer, X[:500], partition=plain).log_partition(),
        "products": products(1000, *shapes),
    }


def bernoulli_ais():
    return forward_ais(skdbn.BernoulliRBM(500), digits())


def semi_ais():
    return forward_ais(skdbn.SemiRestrictedRBM(96), digits()[:, 340:436])


def dbn_score():
    X, plain = patches(), skdbn.AIS(10, 10, check=False)
    model = skdbn.DeepBeliefNet((96, 96), n_iter=3, n_importance_samples=200, partition=plain)
    return {
        "skdbn": partial(model.fit(X).score, X[:5000]),
        "products": products(200, (5000, 96, 15), (5000, 96, 96), (5000, 96, 96)),
    }


def mixture_fit():
    X = patches()
    theirs = mixture.GaussianMixture(10, max_iter=30, tol=0, init_params="random_from_data")
    return {
        "skdbn": partial(skdbn.MoG(10, means="free", max_iter=30, tol=0).fit, X),
        "products": products(30, (N_ROWS, 15, 150), (150, N_ROWS, 15)),
        "scikit-learn": partial(theirs.fit, X),
    }


JOBS = [bernoulli_fit, gaussian_fit, bernoulli_ais, semi_ais, dbn_score, mixture_fit]


def seconds(work):
    time.sleep(0.3)  # lets the last contestant's threads go idle
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    warnings.simplefilter("ignore")
    absent = [peer for peer in ("rbms", "learnergy") if not importlib.util.find_spec(peer)]
    for job in JOBS:
        if sys.argv[1:] and job.__name__ not in sys.argv[1:]:
            continue
        works = {name: work for name, work in job().items() if name not in absent}
        rounds = [[seconds(work) for work in works.values()] for _ in range(4)]
        times = dict(zip(works, np.min(rounds[1:], axis=0), strict=True))
        ours, bare = times.pop("skdbn"), times.pop("products")
        peers = "".join(f", {taken / ours:.1f}x {name}" for name, taken in times.items())
        print(
            f"{job.__name__:14}{ours:7.3f} s, {ours / bare:.2f} of its products{peers}", flush=True
        )
    if absent:
        print("Not installed:", *absent)


if __name__ == "__main__":
    main()
