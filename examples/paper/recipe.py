"""Why two steps of the paper's recipe lose here: the mean field, and wake-sleep.

The small net's likelihood is exact. The large one is the paper's first two layers.
"""

from copy import deepcopy

import numpy as np
from scipy.special import expit
from study import Study, mark

study = Study(__doc__)
train, test, _ = study.patches(4)
test = test[: study.args.test_rows or 2000]


def report(name, model):
    estimate = study.score(model, test)
    first = getattr(model, "layers_", [model])[0]
    recognition = getattr(model, "recognition_", None) or [(first.components_,)]
    print(
        f"  {name:44}{estimate.bits_per_component:.4f}{mark(estimate)}, first weights' norm "
        f"{np.linalg.norm(first.components_):.1f}, upwards {np.linalg.norm(recognition[0][0]):.1f}",
        flush=True,
    )


def mean_field_activity(top, states):
    """Return the share of the units that are on after the paper's damped updates."""
    for _ in range(top.n_mean_field_steps):
        target = expit(top.intercept_visible_ + states @ top.lateral_)
        states = top.damping * states + (1 - top.damping) * target
    return states.mean()


def without_sleep(net, X, n_epochs):
    """Run wake-sleep without decay, and undo the sleep phase after every epoch."""
    first = net.layers_[0].set_params(weight_decay=0)
    recognition = [(first.components_.copy(), first.intercept_hidden_.copy())]
    for _ in range(n_epochs):
        net.fine_tune(X, 1).recognition_ = deepcopy(recognition)
    return net


for n_units in (6, 8) if study.quick else (14, 100):
    print(f"{n_units} units in each layer, in bits per component")
    first, top, _ = study.paper_layers(sizes=(n_units,) * 3)
    rbm = study.fit(first, train)
    report("One layer", rbm)

    untrained = study.grow(rbm, deepcopy(top).set_params(n_iter=0), train).layers_[1]
    rows = rbm.sample(len(test), random_state=0)
    means = rbm.transform(rows)
    print(
        f"  Share of its hidden units on: {means.mean():.3f}, and by the mean field "
        f"{mean_field_activity(untrained, means):.3f}"
    )
    for sampler in ("mean_field", "gibbs"):
        layer = deepcopy(top).set_params(lateral_sampler=sampler, n_iter=study.epochs(20))
        report(f"Second layer, {sampler}, {layer.n_iter} epochs", study.grow(rbm, layer, train))

    net = study.grow(rbm, top, train)
    report(f"Second layer, gibbs, {top.n_iter} epochs", net)
    for decay in (first.weight_decay, 0.0):
        for n_iter in (10, 100):
            tuned = study.fine_tune(net, train, n_iter, decay)
            report(f"Wake-sleep, decay {decay}, {study.epochs(n_iter)} epochs", tuned)
    awake = study.cached(without_sleep, net, train, study.epochs(100))
    report("The same with the recognition weights held", awake)
