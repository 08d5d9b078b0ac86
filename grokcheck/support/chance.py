"""The random numbers that choose which inputs a model is tried on."""

import numpy as np

_SEED = int.from_bytes(b"grokcheck", "big")


def sampler() -> np.random.Generator:
    """The same every time, so that verdicts repeat, but not from a seed that a user would pick: with theirs, a sample
    would be the very inputs that they drew for training."""
    return np.random.default_rng(_SEED)
