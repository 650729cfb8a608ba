"""Score each frame of Bach's chorales given the frames before it.

Usage, from the project's root: python -m tests.benchmarks.chorales FOLDER

FOLDER holds `jsb_chorales.npz`. The number of earlier frames is chosen on `valid`.
"""

import sys
import time
from pathlib import Path

import numpy as np

from skdbn import ConditionalRBM, log_likelihood


def lagged(data, part, n_lags):
    """Return the frames before each, which are silent before its piece, and the frames."""
    frames = data[part]
    places = np.concatenate([np.arange(length) for length in data[f"{part}_lengths"]])[:, None]
    return np.hstack([np.roll(frames, k, 0) * (places >= k) for k in range(1, n_lags + 1)]), frames


if __name__ == "__main__":
    data = np.load(Path(sys.argv[1]) / "jsb_chorales.npz")
    models, scores = {}, {}
    for n_lags in 1, 2, 3:
        models[n_lags] = ConditionalRBM(random_state=0).fit(*lagged(data, "train", n_lags))
        scores[n_lags] = models[n_lags].score(*lagged(data, "valid", n_lags))
        print(f"{n_lags} earlier frames: {scores[n_lags]:.3f} nats on valid", flush=True)
    best = max(scores, key=scores.get)
    before, frames = lagged(data, "test", best)
    start = time.perf_counter()
    print(log_likelihood(models[best], before, y=frames), f"in {time.perf_counter() - start:.0f} s")
