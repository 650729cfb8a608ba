"""A small, quick instance of every public estimator."""

import tracemalloc

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import skdbn

QUICK = {"n_iter": 8, "random_state": 0}

REAL_MODELS = {
    "GaussianRBM": skdbn.GaussianRBM(3, **QUICK),
    "FullGaussianRBM": skdbn.GaussianRBM(3, covariance_type="full", **QUICK),
    "MeanCovarianceRBM": skdbn.MeanCovarianceRBM(3, **QUICK),
    "GammaRBM": skdbn.MeanCovarianceRBM(
        3, n_filters=10, gates="gamma", partition=skdbn.AIS(20, 20, check=False), **QUICK
    ),
    "GatedNet": skdbn.DeepBeliefNet([skdbn.MeanCovarianceRBM(3), 2], fine_tune_iter=1, **QUICK),
    "DeepBeliefNet": skdbn.DeepBeliefNet([skdbn.GaussianRBM(3), 2], **QUICK),
    "SampledDeepBeliefNet": skdbn.DeepBeliefNet(
        [skdbn.GaussianRBM(3), 3, 2], fine_tune_iter=1, n_importance_samples=200, **QUICK
    ),
    "GaussianDBM": skdbn.DeepBoltzmannMachine([skdbn.GaussianRBM(3), 2], **QUICK),
    "LateralGaussianDBM": skdbn.DeepBoltzmannMachine([skdbn.GaussianRBM(3)], lateral=True, **QUICK),
    "MixedRBM": skdbn.MixedRBM(3, **QUICK),
    "LatentClassModel": skdbn.LatentClassModel(2, random_state=0),
    "AutoregressiveNet": skdbn.AutoregressiveNet((4,), n_orders=2, **QUICK),
    "MoG": skdbn.MoG(2, means="free", random_state=0),
    "MoIG": skdbn.MoIG(2, random_state=0),
    "MoEC": skdbn.MoEC(2, random_state=0),
    "ICA": skdbn.ICA(random_state=0),
    "HierarchicalICA": skdbn.ICA(n_layers=2, random_state=0),
    "TransformedDensity": skdbn.TransformedDensity(StandardScaler(), skdbn.MoG(2, random_state=0)),
}
BINARY_MODELS = {
    "BernoulliRBM": skdbn.BernoulliRBM(3, **QUICK),
    "AnnealedRBM": skdbn.BernoulliRBM(3, partition=skdbn.AIS(50, 50), **QUICK),
    "RectifiedRBM": skdbn.BernoulliRBM(3, hidden_units="relu", **QUICK),
    "SemiRestrictedRBM": skdbn.SemiRestrictedRBM(2, **QUICK),
    "BinaryDeepBeliefNet": skdbn.DeepBeliefNet([skdbn.BernoulliRBM(3), 2], **QUICK),
    "SampledDBM": skdbn.DeepBoltzmannMachine(
        [skdbn.BernoulliRBM(3), 2, 2], n_importance_samples=16, **QUICK
    ),
    "BinaryAutoregressiveNet": skdbn.AutoregressiveNet((4,), n_orders=2, **QUICK),
    "MoB": skdbn.MoB(2, random_state=0),
}
LABEL_MODELS = {
    "CategoricalRBM": skdbn.CategoricalRBM(3, **QUICK),
    "Potts": skdbn.CategoricalRBM(1, lateral=True, **QUICK),
    "CategoricalNet": skdbn.DeepBeliefNet([skdbn.CategoricalRBM(3), 2], fine_tune_iter=1, **QUICK),
    "CategoricalDBM": skdbn.DeepBoltzmannMachine(
        [skdbn.CategoricalRBM(3), 2], lateral=True, **QUICK
    ),
}
NUMBER_MODELS = REAL_MODELS | BINARY_MODELS
DENSITIES = NUMBER_MODELS | LABEL_MODELS
PREDICTORS = {
    kind.__name__: kind((4,), pretrain_iter=2, max_iter=5, random_state=0)
    for kind in (skdbn.DBNClassifier, skdbn.DBNRegressor)
}


def fresh(name):
    return clone((DENSITIES | PREDICTORS)[name])


def rows_for(name, rng, n_rows=80, width=4):
    """Return correlated rows of the kind that the model takes."""
    X = rng.laplace(size=(n_rows, width)) + rng.laplace(size=(n_rows, 1))
    if name in LABEL_MODELS:
        return np.clip(np.round(X), -1, 2)
    return (X > 0).astype(float) if name in BINARY_MODELS else X


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
