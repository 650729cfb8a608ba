"""What an error message advises can be done, and works."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

from skdbn import (
    ICA,
    DBNClassifier,
    DBNRegressor,
    DeepBeliefNet,
    DensityImputer,
    LatentClassModel,
    MixedRBM,
    MoG,
    TransformedDensity,
    potential_log_likelihood,
)
from skdbn.plotting import FilterDisplay, LabelWeightsDisplay, LearningCurveDisplay

X = np.random.default_rng(0).normal(size=(60, 4))
Y = np.arange(60) % 2
FRAME = pd.DataFrame({"kind": list("abc") * 20, "size": X[:, 0]})
DATED = FRAME.assign(day=pd.to_datetime(Y, unit="D"))
NAMES = [f"id{k}" for k in range(60)]
NAMED = FRAME.assign(name=NAMES)
MARKED = FRAME.assign(size=["?", *map(str, X[1:, 0])])
HOLED = FRAME.assign(size=[np.nan, *X[1:, 0]])
FLAGGED = FRAME.assign(flag=Y)
CODED = FRAME.assign(code=(np.arange(60) % 12).astype(str))
QUICK = {"n_iter": 1, "random_state": 0}
BRIEF = {"pretrain_iter": 1, "max_iter": 1, "random_state": 0}


def scaled(**params):
    return TransformedDensity(StandardScaler(), LatentClassModel(**params))


def net():
    return DeepBeliefNet([MixedRBM(2), 2], **QUICK).fit(FRAME)


def rbm():
    return MixedRBM(2, **QUICK).fit(FRAME)


# The advice, with a call that draws it and a call that follows it
CASES = {
    r"MixedRBM\(categories=...\), which can be .* an imputer's estimator": (
        lambda: DensityImputer(MixedRBM(2)).fit(NAMED),
        lambda: DensityImputer(MixedRBM(2, categories={"name": NAMES}, **QUICK)).fit(NAMED),
    ),
    "fit anew with the labels stated": (
        lambda: LatentClassModel().fit(FRAME.assign(name="id0")).partial_fit(NAMED),
        lambda: LatentClassModel(categories={"name": NAMES}).fit(NAMED),
    ),
    "fit anew with them among the categories": (
        lambda: scaled(categories=["a", "b"]).fit(FRAME[:2]).score(FRAME),
        lambda: scaled(categories=["a", "b", "c"]).fit(FRAME[:2]).score(FRAME),
    ),
    "fit a MixedRBM or a LatentClassModel to such values, with numeric='auto'": (
        lambda: scaled(numeric="gaussian").fit(DATED),
        lambda: scaled(numeric="auto").fit(DATED),
    ),
    "fit with the whole column as text": (
        lambda: DensityImputer(LatentClassModel()).fit(FLAGGED).transform(FRAME.assign(flag="x")),
        lambda: (
            DensityImputer(LatentClassModel())
            .fit(FLAGGED.astype({"flag": str}))
            .transform(FRAME.assign(flag="x"))
        ),
    ),
    "Convert it, or read it with na_values": (
        lambda: LatentClassModel().fit(MARKED),
        lambda: LatentClassModel().fit(MARKED.replace("?", np.nan).astype({"size": float})),
    ),
    "give the column the category type": (
        lambda: LatentClassModel().fit(CODED),
        lambda: LatentClassModel().fit(CODED.astype({"code": "category"})),
    ),
    "also need pandas' category type": (
        lambda: scaled(categories={"flag": [0, 1]}).fit(FLAGGED),
        lambda: scaled(categories={"flag": [0, 1]}, categorical_features=["kind", "flag"]).fit(
            FLAGGED.astype({"flag": "category"})
        ),
    ),
    "For labels put a OneHotEncoder before it": (
        lambda: DBNClassifier(DeepBeliefNet([2])).fit(FRAME[["kind"]], Y),
        lambda: make_pipeline(OneHotEncoder(), DBNClassifier([2], **BRIEF)).fit(FRAME[["kind"]], Y),
    ),
    "Give sizes as the layers and put a OneHotEncoder before the regressor": (
        lambda: DBNRegressor([MixedRBM(2)]).fit(Y[:, None], Y),
        lambda: make_pipeline(OneHotEncoder(), DBNRegressor([2], **BRIEF)).fit(Y[:, None], Y),
    ),
    "make it NaN and fill it in with a DensityImputer": (
        lambda: ICA().fit(HOLED[["size"]].fillna(np.inf)),
        lambda: make_pipeline(DensityImputer(MoG()), ICA(max_iter=1, tol=0)).fit(HOLED[["size"]]),
    ),
    "Use a density model such as MoG": (
        lambda: DensityImputer(ICA()).fit(HOLED[["size"]]),
        lambda: DensityImputer(MoG()).fit(HOLED[["size"]]),
    ),
    r"sample_missing\(X\)\[0\]": (
        lambda: potential_log_likelihood(rbm(), HOLED),
        lambda: potential_log_likelihood(rbm(), rbm().sample_missing(HOLED)[0]),
    ),
    "StandardScaler before it and use method='yeo-johnson'": (
        lambda: TransformedDensity(PowerTransformer("box-cox"), MoG()).fit(X + 1e3),
        lambda: TransformedDensity(make_pipeline(StandardScaler(), PowerTransformer()), MoG()).fit(
            X + 1e3
        ),
    ),
    "LabelWeightsDisplay": (
        lambda: FilterDisplay.from_estimator(net()),
        lambda: LabelWeightsDisplay.from_estimator(net()),
    ),
    r"only \['loss'\] was.$": (
        lambda: LearningCurveDisplay.from_estimator(
            DBNClassifier([2], **BRIEF).fit(X, Y), metric="log_likelihood"
        ),
        lambda: LearningCurveDisplay.from_estimator(
            DBNClassifier([2], **BRIEF).fit(X, Y), metric="loss"
        ),
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("advice", CASES)
def test_following_the_advice_works(advice):
    refused, followed = CASES[advice]
    with pytest.raises((TypeError, ValueError), match=advice):
        refused()
    followed()
