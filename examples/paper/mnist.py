"""Binarized MNIST: RBMs, the paper's deep belief net and a deep Boltzmann machine, in nats."""

import time
import warnings

import numpy as np
from data import binary_digits
from study import Study, mark

from skdbn import AIS, BernoulliRBM, DeepBoltzmannMachine, LikelihoodWarning, log_likelihood

study = Study(
    __doc__,
    models=("rbm,dbn,wide,dbm", "which to run"),
    split=("test", "'valid' leaves the validation images out of training, and scores them"),
)
train, valid, test = binary_digits(study.folder)
train, test = {"test": (np.vstack([train, valid]), test), "valid": (train, valid)}[study.args.split]
test = test[: study.args.test_rows]
SHARED = {
    "learning_rate": 0.0025,
    "weight_decay": 4e-4,
    "momentum": 0,
    "n_gibbs_steps": 4,
    "random_state": 0,
}
SPARSE = SHARED | {"weight_decay": 2e-3, "decay_scale": 0.2}
UPPER = SHARED | {"learning_rate": 0.001, "weight_decay": 1e-4}


def restricted(n_units, n_iter, settings=SHARED):
    return BernoulliRBM(study.units(n_units), n_iter=study.epochs(n_iter), **settings)


def trained(model):
    model, seconds = study.timed_fit(model, train)
    print(f"A {type(model).__name__} trained in {seconds / 60:.0f} minutes.", flush=True)
    return model


def report(name, model, budget=120):
    estimate = study.score(model.set_params(partition=AIS(tol=0.05, budget=budget)), test)
    print(
        f"{name}: {estimate.mean:.2f} nats, Monte Carlo error {estimate.mc_error:.2f}, sampling "
        f"error {estimate.sampling_error:.2f}, lower bound {estimate.lower_bound:.2f}"
        f"{mark(estimate)}",
        flush=True,
    )


def time_importance_sampling(net, X):
    """log Z is the same for both scores, so their difference shows the sampling error alone."""
    net.set_params(partition=AIS(16, 10, check=False))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LikelihoodWarning)
        log_likelihood(net, X[:2])
        start = time.perf_counter()
        default = log_likelihood(net, X).mean
        seconds = time.perf_counter() - start
        net.set_params(n_importance_samples=500 if study.quick else 50_000)
        print(
            f"{len(X)} images took {seconds:.1f} s, and differ by "
            f"{default - study.score(net, X).mean:+.3f} nats from a run with "
            f"{net.n_importance_samples:,} samples each."
        )


def rbm():
    report("RBM 784-500 (published: -86.34)", trained(restricted(500, 200)))


def dbn():
    top = restricted(2000, 170, UPPER | {"batch_size": 200, "n_gibbs_steps": 3})
    net = study.grow(study.fit(restricted(500, 200), train), top, train)
    report("DBN 784-500-2000 (published: -84.55)", net, budget=480)
    time_importance_sampling(net, test[:50])


def wide():
    report("RBM 784-1000", trained(restricted(1000, 200, SPARSE)), budget=240)


def dbm():
    layers = [restricted(500, 60, SPARSE), restricted(1000, 10, UPPER)]
    joint = SPARSE | {"learning_rate": 0.0015, "n_iter": study.epochs(40)}
    machine = trained(DeepBoltzmannMachine(layers, **joint))
    report("DBM 784-500-1000 (published: -84.62)", machine, budget=480)


for name in study.args.models.split(","):
    {"rbm": rbm, "dbn": dbn, "wide": wide, "dbm": dbm}[name]()
