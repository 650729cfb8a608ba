"""What the experiments share: arguments, data, a cache of finished work, and the recipes."""

import argparse
import hashlib
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Memory
from sklearn.base import clone
from sklearn.datasets import load_digits, load_sample_images

import skdbn
from skdbn import AIS, DeepBeliefNet, GaussianRBM, SemiRestrictedRBM, log_likelihood
from skdbn.images import PatchPreprocessor, list_images, sample_patches

RULES = {
    "CD(1)": {"algorithm": "cd", "n_gibbs_steps": 1},
    "CD(5)": {"algorithm": "cd", "n_gibbs_steps": 5},
    "CD(10)": {"algorithm": "cd", "n_gibbs_steps": 10},
    "PCD": {"algorithm": "pcd", "n_gibbs_steps": 1},
}


def source_digest():
    """Return a hash of skdbn's code, so that no other version's results are taken from a cache."""
    sources = sorted(Path(skdbn.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def _fit(model, X):
    start = time.perf_counter()
    return clone(model).fit(X), time.perf_counter() - start


def _apply(function, *arguments):
    return function(*deepcopy(arguments))  # a model that kept its log Z would have another key


def _grow(layers, top, X, seed):
    """Train one more layer on hidden states of the fitted `layers`, which stay as they are."""
    net = DeepBeliefNet.from_layers(layers, random_state=seed)
    return net.add_layer(top, X)


def _fine_tune(net, X, n_iter):
    return net.fine_tune(X, n_iter)


class Study:
    """Parses the command line, reads the data, and keeps every finished fit and score."""

    def __init__(self, description, **options):
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        parser.add_argument("folder", nargs="?", type=Path, help="the data; see doc/paper.rst")
        parser.add_argument("--quick", action="store_true", help="a toy run on bundled images")
        parser.add_argument("--out", type=Path, default=Path("results"), help="figures and cache")
        parser.add_argument(
            "--epochs",
            type=float,
            default=1,
            help="share of the full epochs; the 4x4 GRBM always gets all",
        )
        parser.add_argument(
            "--large-epochs",
            type=float,
            nargs=2,
            default=[1, 1],
            help="the same for each 20x20 layer",
        )
        parser.add_argument("--test-rows", type=int, help="score only this many test rows")
        parser.add_argument(
            "--sampler",
            choices=["mean_field", "gibbs"],
            default="gibbs",
            help="for lateral units",
        )
        for name, (default, text) in options.items():
            parser.add_argument(f"--{name}", default=default, type=type(default), help=text)
        self.args = parser.parse_args()
        self.quick = self.args.quick
        if not self.quick and not (self.args.folder and self.args.folder.is_dir()):
            parser.error("give a data folder, or --quick")
        if self.quick:
            self.args.large_epochs = [0.02, 0.02]
        self.args.out.mkdir(parents=True, exist_ok=True)
        memory = Memory(self.args.out / "cache" / source_digest(), verbose=0)
        self.timed_fit, self.cached = memory.cache(_fit), memory.cache(_apply)

    def fit(self, model, X):
        return self.timed_fit(model, X)[0]

    def grow(self, model, top, X):
        layers = getattr(model, "layers_", [model])
        return self.cached(_grow, layers, top, X, 0)

    def fine_tune(self, net, X, n_iter):
        return self.cached(_fine_tune, net, X, n_iter)

    def score(self, model, X):
        if self.quick and "partition" in model.get_params():
            model = deepcopy(model).set_params(partition=AIS(budget=0.3))
        return self.cached(log_likelihood, model, X)

    def epochs(self, full):
        return max(1, round(full * (0.02 if self.quick else self.args.epochs)))

    def units(self, full):
        return max(4, full // 10) if self.quick else full

    def save(self, figure, name):
        figure.savefig(self.args.out / f"{name}.png", dpi=110)
        print(f"Wrote {self.args.out / name}.png")

    def _file(self, name):
        return (
            None
            if self.quick or not (self.args.folder / name).exists()
            else np.load(self.args.folder / name)
        )

    def patches(self, size):
        """Return training and test rows, preprocessed, and the test rows' image numbers.

        4x4 patches lose their DC component and larger ones keep it, as in the paper.
        """
        if size == 4 and (ready := self._file("vanhateren_4x4.npz")):
            return ready["train"], ready["test"][: self.args.test_rows], None
        n_train, n_test = 50_000 if size == 4 else 150_000, self.args.test_rows or 50_000
        if self.quick:
            strips = [
                part for image in load_sample_images().images for part in np.split(image, 4, 1)
            ]
            images, size, n_train, n_test = strips, min(size, 6), 1500, 200
        else:
            crops = self._file("vanhateren_crops.npz")
            images = list(crops["images"]) if crops else list_images(self.args.folder)
        others = [image for k, image in enumerate(images) if k % 4 != 3]
        train = sample_patches(others, size, n_train, random_state=0)
        test, groups = sample_patches(
            images[3::4], size, n_test, return_groups=True, random_state=1
        )
        preprocessor = PatchPreprocessor(remove_dc=size == 4).fit(train)
        train, test = (preprocessor.transform(rows).astype(np.float32) for rows in (train, test))
        return train, test, groups

    def binary_digits(self):
        """Return the 60,000 training and 10,000 test images of binarized MNIST."""
        if self.quick:
            return np.split((load_digits().data > 7).astype(np.uint8), [1600])
        file = np.load(self.args.folder / "mnist_binarized.npz")
        train, valid, test = (
            np.unpackbits(file[part], axis=1) for part in ("train", "valid", "test")
        )
        test = np.random.default_rng(0).permutation(test)  # the file sorts them by class
        return np.vstack([train, valid]), test[: self.args.test_rows]

    def paper_layers(self, rule="PCD", sizes=(100, 100, 100), seed=0):
        """Return the three layers of Appendix A for 4x4 patches."""
        shared = {"optimizer": "sgd", "momentum": 0.9, "random_state": seed, **RULES[rule]}
        first = GaussianRBM(
            sizes[0],
            sigma=0.65,
            n_iter=self.epochs(200) if self.quick else 200,
            learning_rate=1e-2 if rule == "CD(1)" else 5e-3,
            weight_decay=1e-2,
            **shared,
        )
        upper = [
            SemiRestrictedRBM(
                size,
                n_iter=self.epochs(n_iter),
                learning_rate=5e-3,
                lateral_learning_rate=5e-4,
                weight_decay=5e-3,
                lateral_sampler=self.args.sampler,
                **shared,
            )
            for size, n_iter in zip(sizes[1:], (200, 500), strict=False)
        ]
        return [first, *upper]

    def large_layers(self, sigma):
        """Return the two layers of Appendix A for 20x20 patches."""
        n_iter = [max(1, round(200 * share)) for share in self.args.large_epochs]
        partition = AIS(tol=0.3, budget=20)  # 0.3 nats are 0.001 bits per component
        shared = {
            "optimizer": "sgd",
            "momentum": 0.9,
            "learning_rate": 1e-3,
            "weight_decay": 1e-2,
            **RULES["PCD"],
        }
        shared |= {"partition": partition, "random_state": 0}
        first = GaussianRBM(self.units(500), sigma=sigma, n_iter=n_iter[0], **shared)
        second = SemiRestrictedRBM(
            self.units(2000),
            n_iter=n_iter[1],
            lateral_learning_rate=5e-4,
            lateral_sampler=self.args.sampler,
            n_mean_field_steps=30,
            **shared,
        )
        return [first, second]

    def nets(self, layers, X):
        """Return the models of one, two and more layers. Each extends the one before."""
        models = [self.fit(layers[0], X)]
        for layer in layers[1:]:
            models.append(self.grow(models[-1], layer, X))
        return models


def bits(estimate, groups=None, against=None):
    """Return bits per component, less those of `against`, and their whole standard error."""
    if against is not None:
        estimate = replace(estimate, per_sample=estimate.per_sample - against.per_sample)
    error = estimate.sampling_error
    if groups is not None:  # patches of one image are not independent
        sums = np.bincount(groups, estimate.per_sample - estimate.mean)
        error = np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(groups)
    scale = estimate.n_features * np.log(2)
    return estimate.bits_per_component, np.hypot(error, estimate.mc_error) / scale


def mark(estimate):
    return "" if estimate.reliable else " (not reliable)"
