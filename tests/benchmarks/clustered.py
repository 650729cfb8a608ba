"""Fit strongly clustered data with three seeds, and compare the samples with the data.

Usage, from the project's root: python -m tests.benchmarks.clustered FOLDER [genomes|retina ...]

FOLDER holds `genomes_805snp.npz` and `retina.npz`. Persons, or repeats of the film, are split 70 to
15 to 15 for training, choosing the models and testing. Exits 1 if the last RBM fails a criterion.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans

from skdbn import BernoulliRBM, log_likelihood
from tests.benchmarks.twenty import MARGIN, MIXTURES

N_SAMPLES = 4000
MOST_DISTANCE = 0.05
TUNED = {
    "retina": BernoulliRBM(
        n_iter=300,
        batch_size=1000,
        optimizer="adam",
        learning_rate=0.05,
        n_gibbs_steps=1,
        weight_decay=2e-6,
    ),
}


def split(X, groups):
    names = np.random.default_rng(0).permutation(np.unique(groups))
    n_held_out = round(0.15 * len(names))
    parts = np.split(names, [-2 * n_held_out, -n_held_out])
    return [X[np.isin(groups, part)] for part in parts]


def genomes(folder):
    """Return the splits, and a function that gives each row's k-means cluster."""
    data = np.load(folder / "genomes_805snp.npz")
    parts = split(data["X"], np.arange(len(data["X"])) // 2)
    kmeans = KMeans(5, n_init=10, random_state=0).fit(parts[0].astype(float))
    return parts, lambda rows: kmeans.predict(rows.astype(float))


def retina(folder):
    """Return the splits, and a function that gives each row's number of spikes."""
    spikes = np.load(folder / "retina.npz")["spikes"]
    n_repeats, n_bins, n_cells = spikes.shape
    parts = split(spikes.reshape(-1, n_cells), np.arange(n_repeats).repeat(n_bins))
    return parts, lambda rows: rows.sum(axis=1, dtype=int)


def total_variation(first, second):
    size = max(first.max(), second.max()) + 1
    shares = [np.bincount(labels, minlength=size) / len(labels) for labels in (first, second)]
    return np.abs(shares[0] - shares[1]).sum() / 2


def three_seeds(name, model, train, test, label):
    """Return the scores, whether they are reliable, and the samples' distances from the data."""
    results = []
    for seed in range(3):
        fitted = clone(model).set_params(random_state=seed).fit(train)
        estimate = log_likelihood(fitted, test)
        distance = total_variation(label(fitted.sample(N_SAMPLES, seed)), label(train))
        results.append((estimate.mean, estimate.reliable, distance))
        print(
            f"{name}, seed {seed}: {estimate.mean:.3f} nats, mc_error {estimate.mc_error:.3f}, "
            f"reliable {estimate.reliable}, total variation {distance:.3f}",
            flush=True,
        )
    return np.transpose(results)


def holds(name, parts, label):
    train, valid, test = parts
    mixtures = (clone(model).set_params(random_state=0).fit(train) for model in MIXTURES)
    mixture = max(mixtures, key=lambda model: model.score(valid))
    print(f"{name}, MoB({mixture.n_components}): {mixture.score(test):.3f} nats", flush=True)
    results = three_seeds(f"{name}, default", BernoulliRBM(), train, test, label)
    if name in TUNED:
        results = three_seeds(f"{name}, tuned", TUNED[name], train, test, label)
    scores, reliable, distances = results
    is_level = scores.min() > max(MARGIN * scores.max(), mixture.score(test))
    return is_level and reliable.all() and distances.max() <= MOST_DISTANCE


if __name__ == "__main__":
    chosen = [
        read for read in (genomes, retina) if read.__name__ in sys.argv[2:] or not sys.argv[2:]
    ]
    verdicts = [holds(read.__name__, *read(Path(sys.argv[1]))) for read in chosen]
    sys.exit(not all(verdicts))
