"""What the experiments share: arguments, a cache of finished work, and the paper's recipes."""

import argparse
import hashlib
import time
import warnings
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import data
import joblib
import numpy as np
from sklearn.base import clone

import skdbn
from skdbn import (
    AIS,
    DeepBeliefNet,
    GaussianRBM,
    LikelihoodWarning,
    SemiRestrictedRBM,
    log_likelihood,
)

RULES = {
    "CD(1)": {"algorithm": "cd", "n_gibbs_steps": 1},
    "CD(5)": {"algorithm": "cd", "n_gibbs_steps": 5},
    "CD(10)": {"algorithm": "cd", "n_gibbs_steps": 10},
    "PCD": {"algorithm": "pcd", "n_gibbs_steps": 1},
}
SMALL_PATCH_PIXELS = 4 * 4
QUICK_SAMPLES = 64
RESCORED_PER_ESS = 0.25  # a row is scored again with this probability, over its effective samples


def source_digest():
    """Return a hash of skdbn's code, so that no other version's results are taken from a cache."""
    sources = sorted(Path(skdbn.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def _apply(function, *arguments):
    return function(*deepcopy(arguments))  # a model that kept its log Z would have another key


def _fit(model, X):
    start = time.perf_counter()
    return clone(model).fit(X), time.perf_counter() - start


def _grow(layers, top, X):
    """Train one more layer on hidden states of the fitted `layers`, which stay as they are."""
    return DeepBeliefNet.from_layers(layers, random_state=top.random_state).add_layer(top, X)


def _fine_tune(net, X, n_iter, first_decay):
    net.layers_[0].weight_decay = first_decay
    return net.fine_tune(X, n_iter)


def _score_in_two_phases(net, X):
    """Estimate the mean of the default scores, which take long in a deep or a wide net.

    All rows get a few samples. Some, mostly those with uneven weights, are then scored at the
    defaults, and the differences count over their probabilities (Horvitz and Thompson, 1952).
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LikelihoodWarning)
        quick = log_likelihood(net.set_params(n_importance_samples=QUICK_SAMPLES), X)
    chance = RESCORED_PER_ESS / quick.ess
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(X)) < chance)
    weight = 1 / chance[chosen]
    net.set_params(n_importance_samples="auto")
    careful = log_likelihood(net, X[chosen], sample_weight=weight)
    corrections = weight * (careful.per_sample - quick.per_sample[chosen])
    scores = quick.per_sample + np.bincount(chosen, corrections, len(X))
    error = np.hypot(careful.mc_error, np.linalg.norm(corrections) / len(X))
    return replace(quick, per_sample=scores, mc_error=error, problems=careful.problems)


def _parser(description, options):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, help="the data; see doc/paper.rst")
    parser.add_argument("--quick", action="store_true", help="a toy run on bundled images")
    parser.add_argument("--out", type=Path, default=Path("results"), help="figures and cache")
    parser.add_argument("--epochs", type=float, default=1, help="share of the full epochs")
    parser.add_argument("--test-rows", type=int, help="score only this many test rows")
    parser.add_argument(
        "--trials",
        type=int,
        nargs="+",
        choices=range(data.N_STRIPS),
        default=[0, 1, 2],
        help="which to run on 4x4 patches; processes can share them out, and the cache",
    )
    for name, (default, text) in options.items():
        parser.add_argument(f"--{name}", default=default, type=type(default), help=text)
    return parser


class Study:
    """Parses the command line, reads the data, and keeps every finished fit and score."""

    def __init__(self, description, **options):
        parser = _parser(description, options)
        self.args = parser.parse_args()
        self.quick = self.args.quick
        if not self.quick and not (self.args.folder and self.args.folder.is_dir()):
            parser.error("give a data folder, or --quick")
        self.folder = None if self.quick else self.args.folder
        self.trials = self.args.trials[:1] if self.quick else self.args.trials
        self.args.out.mkdir(parents=True, exist_ok=True)
        self._cache = self.args.out / "cache" / source_digest()
        self._stored = joblib.Memory(self._cache, verbose=0).cache(_apply)

    def cached(self, function, *arguments):
        """Return the result as it is stored, so that what builds on it has one key in every run."""
        return self._stored.call_and_shelve(function, *arguments).get()

    def timed_fit(self, model, X):
        return self.cached(_fit, model, X)

    def fit(self, model, X):
        return self.timed_fit(model, X)[0]

    def grow(self, model, top, X):
        return self.cached(_grow, getattr(model, "layers_", [model]), top, X)

    def nets(self, layers, X):
        """Return the models of one, two and more layers. Each extends the one before."""
        models = [self.fit(layers[0], X)]
        for layer in layers[1:]:
            models.append(self.grow(models[-1], layer, X))
        return models

    def fine_tune(self, net, X, n_iter=100, first_decay=0.0):
        """Run wake-sleep. The paper's decay in the first layer loses much; see recipe.py."""
        return self.cached(_fine_tune, net, X, self.epochs(n_iter), first_decay)

    def score(self, model, X):
        if self.quick and "partition" in model.get_params():
            model = deepcopy(model).set_params(partition=AIS(budget=0.3))
        return self.cached(log_likelihood, model, X)

    def mean_score(self, model, X):
        """Score rows of which only the mean matters."""
        depth = len(getattr(model, "layers_", []))
        is_dear = depth > 2 or (depth == 2 and X.shape[1] > SMALL_PATCH_PIXELS)
        if self.quick or not is_dear:
            return self.score(model, X)
        return self.cached(_score_in_two_phases, model, X)

    def epochs(self, full):
        return max(1, round(full * (0.02 if self.quick else self.args.epochs)))

    def units(self, full):
        return max(4, full // 10) if self.quick else full

    def save(self, figure, name):
        figure.savefig(self.args.out / f"{name}.png", dpi=110)
        print(f"Wrote {self.args.out / name}.png")

    def patches(self, size, trial=0, n_test=50_000):
        """Return what `data.patches` does. Only 4x4 patches lose their DC component."""
        shape = size, 50_000 if size == 4 else 150_000, self.args.test_rows or n_test
        if self.quick:
            shape = min(size, 6), 1500, 200
        return data.patches(data.images_in(self.folder), *shape, trial, remove_dc=size == 4)

    def paper_layers(self, rule="PCD", trial=0, sizes=(100, 100, 100)):
        """Return the three layers of Appendix A for 4x4 patches, but with Gibbs sampling."""
        shared = {"optimizer": "sgd", "momentum": 0.9, "random_state": trial, **RULES[rule]}
        first = GaussianRBM(
            sizes[0],
            sigma=0.65,
            n_iter=self.epochs(200),
            learning_rate=1e-2 if rule == "CD(1)" else 5e-3,
            weight_decay=1e-2,
            **shared,
        )
        upper = [
            SemiRestrictedRBM(
                size,
                n_iter=self.epochs(n_iter),
                learning_rate=5e-3,
                lateral_learning_rate=5e-4,
                weight_decay=5e-3,
                lateral_sampler="gibbs",
                **shared,
            )
            for size, n_iter in zip(sizes[1:], (200, 500), strict=False)
        ]
        return [first, *upper]

    def large_nets(self, sigma, X):
        """Return the paper's models of 20x20 patches, of one layer and of two."""
        first, second = self._large_layers(sigma)
        bottom = self.fit(first, X)
        top = self._grow_by_epochs(bottom, second, X)
        return bottom, DeepBeliefNet.from_layers([bottom, top], random_state=0)

    def _grow_by_epochs(self, bottom, top, X):
        """Train a second layer that takes hours, at its constant rate, and keep each epoch."""
        path = self._cache / f"{joblib.hash((bottom, top, X))}.joblib"

        def keep(layer):
            joblib.dump(layer, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)

        if not path.exists():
            keep(_grow([deepcopy(bottom)], clone(top).set_params(n_iter=1), X).layers_[1])
        layer = joblib.load(path)
        means = bottom.transform(X).astype(np.float32) if layer.n_iter_ < top.n_iter else None
        for epoch in range(layer.n_iter_, top.n_iter):
            noise = np.random.default_rng(epoch).random(means.shape, np.float32)
            keep(layer.partial_fit(noise < means))
        return joblib.load(path)

    def _large_layers(self, sigma):
        """Return the two layers of Appendix A for 20x20 patches, but with Gibbs sampling."""
        shared = {
            "n_iter": self.epochs(200),
            "optimizer": "sgd",
            "momentum": 0.9,
            "learning_rate": 1e-3,
            "weight_decay": 1e-2,
            "partition": AIS(tol=0.3, budget=60),  # 0.3 nats are 0.001 bits per component
            "random_state": 0,
            **RULES["PCD"],
        }
        first = GaussianRBM(self.units(500), sigma=sigma, **shared)
        second = SemiRestrictedRBM(
            self.units(2000), lateral_learning_rate=5e-4, lateral_sampler="gibbs", **shared
        )
        return [first, second]


def bits(estimate, groups, against=None):
    """Return bits per component, less those of `against`, and their whole standard error."""
    if against is not None:
        estimate = replace(estimate, per_sample=estimate.per_sample - against.per_sample)
    sums = np.bincount(groups, estimate.per_sample - estimate.mean)  # an image's patches are alike
    error = np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(groups)
    return estimate.bits_per_component, in_bits(np.hypot(error, estimate.mc_error), estimate)


def in_bits(nats, estimate):
    return nats / estimate.n_features / np.log(2)


def mark(*estimates):
    return "" if all(estimate.reliable for estimate in estimates) else " (not reliable)"
