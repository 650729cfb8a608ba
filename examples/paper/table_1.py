"""Table 1: true and estimated likelihood of a net with 15, 15 and 50 hidden units."""

from copy import deepcopy

import numpy as np
from study import Study, mark

from skdbn import AIS, DeepBeliefNet, Exact

study = Study(__doc__)
sizes = (6, 6, 8) if study.quick else (15, 15, 50)
N_SAMPLES = {2: 200, 3: 500}  # by depth, as in Appendix A


def true_and_estimated(model, X):
    exact = deepcopy(model).set_params(partition=Exact())
    sampled = deepcopy(model).set_params(partition=AIS(tol=0.001))
    if isinstance(model, DeepBeliefNet):
        exact.set_params(likelihood="exact")
        n_samples = N_SAMPLES[len(model.layers_)]
        sampled.set_params(likelihood="importance", n_importance_samples=n_samples)
    return study.score(exact, X), study.score(sampled, X)


def run(trial):
    train, test, _ = study.patches(4, trial)
    models = study.nets(study.paper_layers(trial=trial, sizes=sizes), train)
    return [true_and_estimated(model, test) for model in models]


print("layers  true (bits)  estimated   each trial's difference")
for depth, pairs in enumerate(zip(*map(run, study.trials), strict=True), 1):
    true, estimated = np.array([[e.bits_per_component for e in pair] for pair in pairs]).T
    print(
        f"{depth:6}  {true.mean():11.6f}  {estimated.mean():9.6f} ",
        *(f"{difference:+.6f}" for difference in estimated - true),
        mark(*(sampled for _, sampled in pairs)),
    )
