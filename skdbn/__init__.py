"""Boltzmann machines, deep belief nets and baselines, scored by normalised log-likelihood."""

from skdbn._estimator.base import _blank_estimator  # noqa: F401  (saved models name it)
from skdbn._inference.results import (
    EntropyEstimate,
    LikelihoodEstimate,
    LikelihoodWarning,
    PartitionEstimate,
)
from skdbn.baselines.autoregressive import AutoregressiveNet
from skdbn.baselines.ica import ICA
from skdbn.baselines.latent_class import LatentClassModel
from skdbn.baselines.mob import MoB
from skdbn.baselines.moec import MoEC
from skdbn.baselines.mog import MoG
from skdbn.baselines.moig import MoIG
from skdbn.conditional.rbm import ConditionalRBM
from skdbn.dbm.deep_boltzmann_machine import DeepBoltzmannMachine
from skdbn.dbn.classifier import DBNClassifier
from skdbn.dbn.deep_belief_net import DeepBeliefNet
from skdbn.dbn.potential import PotentialLikelihood, potential_log_likelihood
from skdbn.dbn.regressor import DBNRegressor
from skdbn.impute.imputer import DensityImputer
from skdbn.likelihood.estimate import log_likelihood
from skdbn.likelihood.partition import AIS, Exact
from skdbn.model_selection.compare import compare_models
from skdbn.model_selection.results import ModelComparison, ModelScore
from skdbn.model_selection.transformed import TransformedDensity
from skdbn.outliers.detector import DensityOutlierDetector
from skdbn.rbm.bernoulli import BernoulliRBM
from skdbn.rbm.categorical import CategoricalRBM
from skdbn.rbm.custom import CustomRBM
from skdbn.rbm.gaussian import GaussianRBM
from skdbn.rbm.mean_covariance import MeanCovarianceRBM
from skdbn.rbm.mixed import MixedRBM
from skdbn.rbm.semi_restricted import SemiRestrictedRBM
from skdbn.rbm.unit_type import UnitType

__version__ = "1.0.0"

__all__ = [
    "AIS",
    "ICA",
    "AutoregressiveNet",
    "BernoulliRBM",
    "CategoricalRBM",
    "ConditionalRBM",
    "CustomRBM",
    "DBNClassifier",
    "DBNRegressor",
    "DeepBeliefNet",
    "DeepBoltzmannMachine",
    "DensityImputer",
    "DensityOutlierDetector",
    "EntropyEstimate",
    "Exact",
    "GaussianRBM",
    "LatentClassModel",
    "LikelihoodEstimate",
    "LikelihoodWarning",
    "MeanCovarianceRBM",
    "MixedRBM",
    "MoB",
    "MoEC",
    "MoG",
    "MoIG",
    "ModelComparison",
    "ModelScore",
    "PartitionEstimate",
    "PotentialLikelihood",
    "SemiRestrictedRBM",
    "TransformedDensity",
    "UnitType",
    "compare_models",
    "log_likelihood",
    "potential_log_likelihood",
]
