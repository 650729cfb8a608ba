"""Figure 8: all models on 4x4 and on 20x20 patches, in bits per component."""

import matplotlib.pyplot as plt
import numpy as np
from study import Study, bits, mark

from skdbn import ICA, DeepBeliefNet, GaussianRBM, MoEC, MoG, MoIG

study = Study(
    __doc__,
    sizes=("4,20", "patch sizes to run"),
    steps=(500, "most steps of a baseline's optimiser on 20x20 patches"),
)
sizes = [int(size) for size in study.args.sizes.split(",")]


def fitted(models, X):
    for name, model in models.items():
        yield name, study.fit(model.set_params(random_state=0), X)


def small_models(X):
    n_units, n_iter = study.units(100), 3 if study.quick else "auto"
    first, two, three = study.nets(study.paper_layers(), X)
    yield "GRBM-100, paper", first
    yield "DBN, 2 layers, paper", two
    yield "DBN, 3 layers, wake-sleep, paper", study.fine_tune(three, X, study.epochs(100))
    models = {
        "GRBM-100, defaults": GaussianRBM(n_units, n_iter=n_iter),
        "DBN, 2 layers, defaults": DeepBeliefNet((n_units, n_units), n_iter=n_iter),
        "Gaussian": MoG(1),
        "MoIG-100": MoIG(n_units),
        "ICA": ICA(),
        **{f"ICA, {n} layers": ICA(n_layers=n) for n in ((2,) if study.quick else (2, 8))},
        **{f"MoG-{n}": MoG(n) for n in (2, 5, 10)},
        **{f"MoEC-{n}": MoEC(n) for n in (2, 5)},
    }
    yield from fitted(models, X)


def large_models(X):
    yield from zip(
        ["GRBM-500", "DBN-500-2000"], study.nets(study.large_layers(0.7), X), strict=True
    )
    limit = {"max_iter": study.args.steps}
    models = {
        "Gaussian": MoG(1),
        "MoIG-100": MoIG(study.units(100), **limit),
        "ICA": ICA(**limit),
        "MoG-2": MoG(2, **limit),
        "MoEC-2": MoEC(2, **limit),
    }
    yield from fitted(models, X)


figure, axes = plt.subplots(1, len(sizes), figsize=(6 * len(sizes), 4.6), layout="constrained")
for ax, size in zip(np.atleast_1d(axes), sizes, strict=True):
    train, test, groups = study.patches(size)
    results, gaussian = {}, study.score(study.fit(MoG(1, random_state=0), train), test)
    print(f"{size}x{size} patches: bits per component, and the gain over one Gaussian")
    for name, model in (small_models if size == 4 else large_models)(train):
        estimate = study.score(model, test)
        value, error = bits(estimate, groups)
        gain, gain_error = bits(estimate, groups, against=gaussian)
        results[name + mark(estimate)] = value, gain_error
        print(
            f"  {name:34}{value:.4f} ± {error:.4f}  {-gain:.4f} ± {gain_error:.4f}{mark(estimate)}",
            flush=True,
        )
    names = sorted(results, key=results.get)
    values, errors = np.array([results[name] for name in names]).T
    ax.errorbar(values, names, xerr=errors, fmt="o")
    ax.set(title=f"{size}x{size} patches", xlabel="Bits per component (lower is better)")
    ax.grid(axis="y", alpha=0.3)
study.save(figure, "figure_8")
