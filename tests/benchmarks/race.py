"""Time skdbn to the best validation likelihood that any other package reaches in ten minutes.

Usage, from the project's root: python -m tests.benchmarks.race FOLDER [mnist|mushrooms|ww ...]

FOLDER holds `mnist_binarized.npz`, `mushrooms.npz` and `ww_domain.npz`. All packages get one core
and the same number of hidden units, and skdbn scores all the models. Each peer tries three settings
for a minute, and the most promising goes on. The peers' results are kept in `results/race`, so that
the level stays as it is while skdbn changes. They take about an hour and a half.
"""

import sys
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from skdbn import AIS, BernoulliRBM, CategoricalRBM, log_likelihood
from tests.benchmarks import peers

TRIAL_SECONDS = 20, 60
LATER_SECONDS = 100, 150, 220, 300, 400, 500, 600
EPOCHS = 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 1500, 2000
ROUGH = AIS(tol=0.1, budget=3)
N_RESCORED = 2  # of a run's checkpoints, at the defaults: the best rough score may be a lucky one
N_SYMBOLS = 21  # amino acids and the gap
SETTINGS = {
    "scikit_learn": [{"rate": rate} for rate in (0.05, 0.015, 0.005)],
    "rbms": [
        {"steps": 1, "rate": 0.03, "l2": 0.0},
        {"steps": 3, "rate": 0.1, "l2": 0.0},
        {"steps": 10, "rate": 0.02, "l2": 1e-4},
    ],
    "learnergy": [
        {"steps": 1, "rate": 0.1, "momentum": 0.0, "decay": 0.0},
        {"steps": 5, "rate": 0.05, "momentum": 0.5, "decay": 1e-4},
        {"steps": 25, "rate": 0.05, "momentum": 0.5, "decay": 1e-4},
    ],
}


def load(folder, name):
    """Return the training rows, the validation rows, and skdbn's model of them."""
    if name == "ww":
        rows = np.random.default_rng(0).permutation(np.load(folder / "ww_domain.npz")["train"])
        valid, train = np.split(rows, [len(rows) // 5])
        return train, valid, CategoricalRBM(100, categories=list(range(N_SYMBOLS)), random_state=0)
    if name == "mnist":
        data = np.load(folder / "mnist_binarized.npz")
        train, valid = (np.unpackbits(data[part], axis=1) for part in ("train", "valid"))
        return train, valid, BernoulliRBM(500, random_state=0)
    data = np.load(folder / "mushrooms.npz")
    return data["train"], data["valid"], BernoulliRBM(256, random_state=0)


class Run:
    """A peer's training at one setting, with its checkpoints: rough score, seconds and model."""

    def __init__(self, peer, setting, train, valid, like):
        self.setting = setting
        self.train = train
        self.valid = valid
        self.like = like
        self.steps = getattr(peers, peer)(train.astype(np.float32), like.n_components, **setting)
        next(self.steps)  # imports are not timed
        self.spent = 0.0
        self.points = []

    def advance(self, times):
        for seconds in times:
            start = time.process_time() - self.spent
            arrays = next(a for a in self.steps if time.process_time() - start >= seconds)
            self.spent = time.process_time() - start
            arguments = self.like.get_params() | {"partition": ROUGH}
            model = type(self.like).from_parameters(*arrays(), X=self.train, **arguments)
            self.points.append((model.score(self.valid), self.spent, model))
            print(f"  {self.setting}, {self.spent:.0f} s: {self.points[-1][0]:.2f}", flush=True)
        return self

    def promise(self):
        """Credit a run with its last gain again, or short trials would favour high rates."""
        earlier, last = (point[0] for point in self.points[-2:])
        return max(earlier, 2 * last - earlier)


def best_of_peer(folder, name, peer):
    """Return the peer's best score, its time, whether it is reliable, and its setting."""
    train, valid, like = load(folder, name)
    runs = [Run(peer, each, train, valid, like).advance(TRIAL_SECONDS) for each in SETTINGS[peer]]
    max(runs, key=Run.promise).advance(LATER_SECONDS)
    points = [(*point, run.setting) for run in runs for point in run.points]
    results = []
    for _, seconds, model, setting in sorted(points, key=lambda point: point[0])[-N_RESCORED:]:
        estimate = log_likelihood(model.set_params(partition="auto"), valid)
        results.append((estimate.mean, seconds, estimate.reliable, setting))
    return max(results, key=lambda result: result[0])


def time_to_level(folder, name, level):
    """Return the first fit of ever more epochs that reliably scores `level`, or else the last."""
    train, valid, model = load(folder, name)
    model.set_params(n_iter=1).fit(train[:1000])  # loads the compiled kernels
    for n_epochs in EPOCHS:
        start = time.process_time()
        model.set_params(n_iter=n_epochs, partition=ROUGH).fit(train)
        seconds = time.process_time() - start
        if model.score(valid) >= level or n_epochs == EPOCHS[-1]:
            estimate = log_likelihood(model.set_params(partition="auto"), valid)
            if estimate.reliable and estimate.mean >= level:
                break
    return estimate.mean, seconds, n_epochs


def levels(folder, name):
    kept = joblib.Memory("results/race", verbose=0).cache(best_of_peer)
    for peer in ["rbms"] if name == "ww" else SETTINGS:  # only it has categorical units
        score, seconds, reliable, setting = kept(folder, name, peer)
        flag = "" if reliable else " (not reliable)"
        print(f"{name}, {peer}: {score:.2f}{flag} after {seconds:.0f} s with {setting}", flush=True)
        yield score, seconds


def main():
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    for name in sys.argv[2:] or ["mnist", "mushrooms", "ww"]:
        level, theirs = max(levels(folder, name))
        score, ours, n_epochs = time_to_level(folder, name, level)
        verdict = f"{theirs / ours:.1f}x sooner" if score >= level else "short of the level"
        print(f"{name}, skdbn: {score:.2f} after {ours:.1f} s, {n_epochs} epochs: {verdict}")


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
