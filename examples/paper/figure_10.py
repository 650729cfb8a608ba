"""Figure 10: the Gaussian RBM's potential log-likelihood against the number of rows."""

import matplotlib.pyplot as plt
import numpy as np
from study import Study

from skdbn import potential_log_likelihood

study = Study(__doc__)
train, rows, _ = study.patches(4, n_test=512_000)
counts = len(rows) // 2 ** np.arange(5 if study.quick else 9, -1, -1)
figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")

for k, rule in enumerate(["CD(1)", "PCD"]):
    rbm = study.fit(study.paper_layers(rule)[0], train)
    results = [study.cached(potential_log_likelihood, rbm, rows[:n]) for n in counts]
    ax.plot(counts, [r.optimistic_bits for r in results], f"C{k}o-", label=f"{rule}, same sample")
    ax.plot(counts, [r.held_out_bits for r in results], f"C{k}o--", label=f"{rule}, held out")
    print(f"{rule}: the layer itself has {study.score(rbm, rows).bits_per_component:.4f}")
    for n, result in zip(counts, results, strict=True):
        print(
            f"{rule:6}{n:7} rows: {result.optimistic_bits:.4f} same sample, "
            f"{result.held_out_bits:.4f} held out",
            flush=True,
        )
ax.set(xscale="log", xlabel="Rows", ylabel="Bits per component")
ax.legend()
study.save(figure, "figure_10")
