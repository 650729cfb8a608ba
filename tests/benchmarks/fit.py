"""Measure how well the models fit public data, at default settings unless a name says otherwise.

Usage, from the project's root: python -m tests.benchmarks.fit FOLDER [patches|large|binary ...]

FOLDER holds `vanhateren_4x4.npz`, `dna.npz`, `mushrooms.npz` and `nltcs.npz`, each with `train`
and `test` rows.
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn import neural_network

from skdbn import BernoulliRBM, DeepBeliefNet, GaussianRBM, MoB, SemiRestrictedRBM, log_likelihood


def timed_fit(model, X, **params):
    start = time.perf_counter()
    model.set_params(random_state=0).fit(X, **params)
    return time.perf_counter() - start


def report(name, model, test, seconds):
    start = time.perf_counter()
    estimate = log_likelihood(model, test)
    print(
        f"{name:42}{estimate.mean:9.3f} nats {estimate.bits_per_component:7.4f} bits  mc_error "
        f"{estimate.mc_error:.3f}  fit {seconds:5.1f} s  score {time.perf_counter() - start:5.1f} s"
        f"{'' if estimate.reliable else '  NOT RELIABLE'}",
        flush=True,
    )


def patches(folder):
    data = np.load(folder / "vanhateren_4x4.npz")
    GaussianRBM(n_iter=1).fit(data["train"][:100])  # loads the compiled kernels
    for model in (GaussianRBM(100), DeepBeliefNet((100, 100))):
        seconds = timed_fit(model, data["train"])
        report(type(model).__name__, model, data["test"], seconds)
    start = time.perf_counter()
    model.fine_tune(data["train"], 30)
    report("After 30 epochs of wake-sleep", model, data["test"], time.perf_counter() - start)


def large(folder):
    data = np.load(folder / "vanhateren_4x4.npz")
    first = GaussianRBM(500, n_iter=600, batch_size=500, learning_rate=0.005, n_gibbs_steps=5)
    seconds = timed_fit(first, data["train"])
    report("GRBM-500", first, data["test"], seconds)
    deepen(first, data)


def deepen(first, data):
    second = SemiRestrictedRBM(100, n_iter=30, batch_size=200, learning_rate=0.001, random_state=0)
    net, start = DeepBeliefNet.from_layers([first], random_state=0), time.perf_counter()
    net.add_layer(second.set_params(lateral_learning_rate=1e-5, momentum=0), data["train"])
    report("DBN-500-100, its second layer", net, data["test"], time.perf_counter() - start)


def binary(folder):
    for name in ("dna", "mushrooms", "nltcs"):
        data = np.load(folder / f"{name}.npz")
        train, test = (data[part].astype(np.float32) for part in ("train", "test"))
        for model in (MoB(10), BernoulliRBM()):
            seconds = timed_fit(model, train)
            report(f"{name}, {type(model).__name__}", model, test, seconds)
        for settings in ({}, {"learning_rate": 0.01, "batch_size": 100}):
            theirs = neural_network.BernoulliRBM(model.n_components, n_iter=5, **settings)
            theirs.set_params(n_iter=max(1, round(5 * seconds / timed_fit(theirs, train))))
            taken = timed_fit(theirs, train)
            label = f"{name}, scikit-learn, rate {theirs.learning_rate}"
            report(label, BernoulliRBM.from_sklearn(theirs, train), test, taken)


if __name__ == "__main__":
    for part in (patches, large, binary):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
