"""Binarized MNIST: a 500-unit RBM and the 784-500-2000 deep belief net, in nats per image."""

import time
import warnings

import numpy as np
from data import binary_digits
from study import Study, mark

from skdbn import AIS, BernoulliRBM, LikelihoodWarning, log_likelihood

study = Study(__doc__, layers=(2, "1 stops after the RBM"))
*seen, test = binary_digits(study.folder)
train, test = np.vstack(seen), test[: study.args.test_rows]
partition = AIS(tol=0.05, budget=0.3 if study.quick else 120)
shared = {"momentum": 0, "n_gibbs_steps": 4, "partition": partition, "random_state": 0}


def report(name, model):
    estimate = study.score(model, test)
    print(
        f"{name}: {estimate.mean:.2f} nats, Monte Carlo error {estimate.mc_error:.2f}, sampling "
        f"error {estimate.sampling_error:.2f}, lower bound {estimate.lower_bound:.2f}"
        f"{mark(estimate)}",
        flush=True,
    )


first = BernoulliRBM(
    study.units(500), n_iter=study.epochs(200), learning_rate=0.0025, weight_decay=4e-4, **shared
)
rbm, seconds = study.timed_fit(first, train)
print(f"The RBM trained in {seconds / 60:.1f} minutes.", flush=True)
report("RBM (published: -86.34)", rbm)

if study.args.layers > 1:
    top = BernoulliRBM(study.units(2000), n_iter=study.epochs(170), learning_rate=0.001, **shared)
    dbn = study.grow(rbm, top.set_params(batch_size=200, n_gibbs_steps=3, weight_decay=1e-4), train)
    report("DBN (published: -84.55)", dbn)

    # log Z is the same for both scores, so their difference shows the sampling error alone.
    known, few = dbn.set_params(partition=AIS(16, 10, check=False)), test[:50]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LikelihoodWarning)
        log_likelihood(known, few[:2])
        start = time.perf_counter()
        default = log_likelihood(known, few).mean
        seconds = time.perf_counter() - start
        many = known.set_params(n_importance_samples=500 if study.quick else 50_000)
        print(
            f"50 images took {seconds:.1f} s, and differ by "
            f"{default - study.score(many, few).mean:+.3f} nats from a run with "
            f"{many.n_importance_samples:,} samples each."
        )
