"""Fit 500 hidden units, at default settings, to wide and strongly coupled pictures.

Usage, from the project's root: python -m tests.benchmarks.wide FOLDER [silhouettes|mnist ...]

FOLDER holds `caltech_silhouettes.npz`, and `mnist_binarized.npz` with packed rows. The distance is
the total variation between samples and training rows, over tenths of the share of pixels on.
"""

import argparse
from pathlib import Path

import numpy as np

from skdbn import AIS, BernoulliRBM, log_likelihood
from tests.benchmarks.fit import timed_fit

N_SAMPLES = 2000
TUNED = {"weight_decay": 0.009, "n_gibbs_steps": 40}


def read(folder, name, part):
    if name == "mnist":
        return np.unpackbits(np.load(folder / "mnist_binarized.npz")[part], axis=1)
    return np.load(folder / "caltech_silhouettes.npz")[part]


def fills(rows):
    return np.histogram(rows.mean(axis=1), np.linspace(0, 1, 11))[0] / len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=["silhouettes", "mnist"])
    parser.add_argument("--budget", type=float, help="for annealing, in place of the default")
    parser.add_argument("--tuned", action="store_true", help="as on the silhouettes' valid rows")
    args = parser.parse_args()
    partition = AIS(tol=0.1, budget=args.budget) if args.budget else "auto"
    for name in args.sets:
        train, test = (read(args.folder, name, part) for part in ("train", "test"))
        model = BernoulliRBM(500, partition=partition, **(TUNED if args.tuned else {}))
        seconds = timed_fit(model, train)
        print(f"{name}: {seconds:.0f} s", log_likelihood(model, test), flush=True)
        print(model.log_partition(), flush=True)
        distance = np.abs(fills(model.sample(N_SAMPLES, 0)) - fills(train)).sum() / 2
        print(f"distance {distance:.2f}", flush=True)


if __name__ == "__main__":
    main()
