"""Measure the models of labels on three protein families.

Usage, from the project's root: python -m tests.benchmarks.sequences FOLDER [PART ...]

The parts are `ww`, `kunitz` and `lactamase`.
FOLDER holds `ww_domain.npz`, `kunitz.fasta`, `kunitz_contacts.npz` and `beta_lactamase_tem1.npz`.
Every setting is a default, or is chosen on rows held out from training.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, csr_array, vstack
from scipy.stats import spearmanr
from sklearn.model_selection import GroupShuffleSplit

from skdbn import AIS, CategoricalRBM, LatentClassModel
from skdbn.sequences import contact_scores, mutation_scan, read_alignment, sequence_weights
from tests.benchmarks.fit import report, timed_fit


def ww(folder):
    data = np.load(folder / "ww_domain.npz")
    train, test = (data["alphabet"][data[part]] for part in ("train", "test"))
    models = [LatentClassModel(1), LatentClassModel(300), CategoricalRBM(100)]
    models += [CategoricalRBM(20, hidden_units=kind) for kind in ("bernoulli", "gaussian", "relu")]
    for model in [*models, CategoricalRBM(0, lateral=True)]:
        name = repr(model)
        report(name, model, test, timed_fit(model.set_params(categories="shared"), train))


def kunitz(folder):
    X = read_alignment(folder / "kunitz.fasta")
    far = np.triu_indices(X.shape[1], 5)
    is_contact = np.load(folder / "kunitz_contacts.npz")["contacts"][far]
    for model in CategoricalRBM(), CategoricalRBM(0, lateral=True):
        seconds = timed_fit(
            model.set_params(categories="shared"), X, sample_weight=sequence_weights(X)
        )
        ranked = is_contact[np.argsort(-contact_scores(model, X)[far])]
        precisions = [ranked[: k * X.shape[1]].mean() for k in (1, 2)]
        print(f"{model.n_components} hidden units: {np.round(precisions, 2)}, {seconds:.0f} s")


def similar_sequences(X, identity=0.8):
    """Return which pairs of sequences agree in at least this share of their sites."""
    one_hot = np.eye(X.max() + 1, dtype=np.float32)[X].reshape(len(X), -1)
    blocks = np.array_split(one_hot, 16)
    return vstack([csr_array(block @ one_hot.T >= identity * X.shape[1]) for block in blocks])


def lactamase(folder):
    data = np.load(folder / "beta_lactamase_tem1.npz")
    X, labels = data["X"], list(range(len(data["alphabet"])))
    similar = similar_sequences(X)
    weight = sequence_weights(X)
    # Near-copies on both sides of the split would reward learning by heart.
    families = csgraph.connected_components(similar)[1]
    rest, held = next(
        GroupShuffleSplit(1, test_size=0.15, random_state=0).split(X, groups=families)
    )
    rough = AIS(tol=0.3, budget=120)  # unchecked runs miss modes here, and score nats too high
    scores = {}
    for decay in (0.003, 0.01, 0.03):
        model = CategoricalRBM(200, categories=labels, weight_decay=decay, n_iter=100)
        model.set_params(partition=rough, random_state=0).fit(X[rest], sample_weight=weight[rest])
        scores[decay] = model.score(X[held], sample_weight=weight[held])
        print(f"weight_decay {decay}: {scores[decay]:.1f} nats on held-out families", flush=True)
    model.set_params(weight_decay=max(scores, key=scores.get), n_iter=80)  # under three minutes
    sites = LatentClassModel(1, categorical_features=range(X.shape[1]), categories=labels)
    for final in (sites, model):
        seconds = timed_fit(final, X, sample_weight=weight)
        scan = mutation_scan(final, data["wild_type"])
        rho = spearmanr(scan[data["scan_column"], data["scan_state"]], data["scan_fitness"])[0]
        print(f"{type(final).__name__}: Spearman {rho:.3f}, after {seconds:.0f} s of training")


if __name__ == "__main__":
    for part in (ww, kunitz, lactamase):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]))
