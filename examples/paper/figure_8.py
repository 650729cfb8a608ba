"""Figure 8: all models on 4x4 and on 20x20 patches, in bits per component."""

import matplotlib.pyplot as plt
import numpy as np
from study import Study, bits, mark

from skdbn import AIS, ICA, GaussianRBM, MoEC, MoG, MoIG, SemiRestrictedRBM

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
    first, two = study.nets(study.paper_layers()[:2], X)
    yield "GRBM-100, paper", first
    mean_field = study.paper_layers()[1].set_params(lateral_sampler="mean_field")
    yield "DBN, paper, mean field", study.grow(first, mean_field, X)
    yield "DBN, paper", two
    yield "DBN, paper, wake-sleep", study.fine_tune(two, X, study.epochs(100))
    second = SemiRestrictedRBM(n_units, n_iter=n_iter, random_state=0)
    yield "DBN, paper's GRBM, default top", study.grow(first, second, X)
    models = {
        "Gaussian": MoG(1),
        "MoIG-100": MoIG(n_units),
        "ICA": ICA(),
        **{f"ICA, {n} layers": ICA(n_layers=n) for n in ((2,) if study.quick else (2, 8))},
        **{f"MoG-{n}": MoG(n) for n in (2, 5, 10)},
        **{f"MoEC-{n}": MoEC(n) for n in (2, 5)},
    }
    yield from fitted(models, X)


def large_models(X):
    names = ["GRBM-500, paper", "DBN-500-2000, paper"]
    yield from zip(names, study.nets(study.large_layers(0.7), X), strict=True)
    shared = {"partition": AIS(tol=0.3, budget=20), "random_state": 0}
    first, second = (layer.n_iter for layer in study.large_layers(0.7))
    layers = [
        GaussianRBM(study.units(500), n_iter=first, **shared),
        SemiRestrictedRBM(study.units(200), n_iter=second, **shared),
    ]
    yield from zip(["GRBM-500, Adam", "DBN-500-200, Adam"], study.nets(layers, X), strict=True)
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
study.save(figure, "figure_8_" + "_".join(map(str, sizes)))
