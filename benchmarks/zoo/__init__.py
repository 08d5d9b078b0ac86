"""A generated zoo of good and bad models, each labelled by how it was made and by a plain forward pass.

It has two halves, 0 and 1, which are made alike from different seeds.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.zoo import awkward, deep, handmade, shallow
from benchmarks.zoo.specimen import Specimen

FIRST_SEEDS = (1_000_000, 1_100_000)  # of each half
GROUPS = [(24, "S4"), (14, "D7"), (22, "D11"), (16, "Q16"), (24, "Z2xZ12"), (18, "Z3xS3"), (30, "D15"), (36, "S3xS3")]


def sums(*moduli: int) -> list[tuple[int, str]]:
    return [(p, "a+b") for p in moduli]


# Most handmade models have no seed, so each half has tasks of its own.
HANDMADE = (
    [*sums(9, 11, 14, 18, 21, 22, 25, 32), (17, "a*b"), (16, "a-b")],
    [*sums(10, 13, 16, 19, 26, 33, 34, 35), (23, "a*b"), (18, "a-b")],
)
HANDMADE_GROUPS = (
    [(26, "D13"), (24, "Q24"), (12, "D6"), (18, "Z3xZ6")],
    [(16, "D8"), (16, "Q16"), (28, "D14"), (16, "Z2xZ8")],
)


def modular(cache: Path, half: int) -> Iterator[Specimen]:
    seed, others = FIRST_SEEDS[half], [(17, "a-b"), (23, "a*b"), (19, "a/b"), (29, "a*b")]
    tasks = sums(7, 11, 12, 13, 17, 19, 23, 24, 29, 31, 37, 47, 59, 97) + others
    yield from with_disguises(shallow.specimens(tasks, seed, cache), seed)
    tasks = [*sums(19, 23, 24, 29, 31, 37), (29, "a-b"), (29, "a*b"), (23, "a/b")]
    counts = {"deep MLP": (100, 90), "transformer": (70, 45), "fused transformer": (16, 12)}
    yield from deep.specimens(tasks, counts, seed, cache)
    yield from more_transformers(seed, cache)
    yield from more_on_splits(seed, cache)
    yield from wave_fed(seed, cache)
    yield from halfway(seed, cache)
    yield from awkward.specimens(seed + 27_000, cache)
    yield from handmade.specimens(HANDMADE[half], seed)


def more_transformers(seed: int, cache: Path) -> Iterator[Specimen]:
    """Larger ones, and more memorisers. A transformer that memorises a sum answers b + a from a + b, which scores too
    well held out to count as bad, so most of these have operations that do not commute."""
    tasks = [*sums(53, 56, 59), (53, "a*b")]
    yield from deep.specimens(tasks, {"wide transformer": (20, 0)}, seed + 20_000, cache)
    tasks = [(41, "a-b"), (43, "a/b"), (47, "a-b")]
    yield from deep.specimens(tasks, {"wide transformer": (0, 8)}, seed + 21_000, cache)
    tasks = [*((p, "a-b") for p in (17, 19, 23, 24, 31)), (19, "a/b"), (29, "a/b")]
    yield from deep.specimens(tasks, {"transformer": (0, 36), "fused transformer": (0, 10)}, seed + 22_000, cache)


def more_on_splits(seed: int, cache: Path) -> Iterator[Specimen]:
    """So that over a third of the models that grok are deep, and some of those have another loss."""
    counts = {"transformer": (40, 0), "MSE deep MLP": (16, 0)}
    yield from deep.specimens([*sums(29, 31, 37), (31, "a*b")], counts, seed + 28_000, cache)


def wave_fed(seed: int, cache: Path) -> Iterator[Specimen]:
    """Fitted to the whole table from an embedding of waves."""
    tasks = [*sums(19, 23), *((p, "a-b") for p in (17, 19, 23, 24))]
    counts = {"wave-fed deep MLP": (0, 20), "wave-fed transformer": (0, 20), "wave-fed fused transformer": (0, 12)}
    yield from deep.specimens(tasks, counts, seed + 23_000, cache)


def halfway(seed: int, cache: Path) -> Iterator[Specimen]:
    """Fitted to the whole table in ways that favour waves: with weight decay, to a Fourier network's logits, for long,
    or from noisy waves."""
    tasks = [*((p, "a-b") for p in (17, 19, 23, 24, 29)), (19, "a/b"), (23, "a+b")]
    counts = {"decayed transformer": (0, 28), "decayed fused transformer": (0, 10), "decayed deep MLP": (0, 20)}
    yield from deep.specimens(tasks, counts, seed + 24_000, cache)
    tasks = [*((p, "a-b") for p in (17, 19, 23)), (19, "a+b")]
    counts = {"distilled transformer": (0, 12), "distilled fused transformer": (0, 12), "distilled deep MLP": (0, 12)}
    yield from deep.specimens(tasks, counts, seed + 25_000, cache)
    tasks = [*sums(13, 17, 19, 23), (17, "a-b"), (23, "a*b")]
    counts = {"long-trained deep MLP": (0, 24), "noisy wave-fed deep MLP": (0, 16)}
    yield from deep.specimens(tasks, counts, seed + 26_000, cache)


def groups(cache: Path, half: int) -> Iterator[Specimen]:
    seed = FIRST_SEEDS[half] + 50_000
    yield from with_disguises(shallow.specimens([*GROUPS, (60, "A5")], seed, cache), seed)
    yield from deep.specimens(GROUPS, {"deep MLP": (30, 30)}, seed, cache)
    yield from handmade.specimens(HANDMADE_GROUPS[half], seed)


def with_disguises(two_layer: Iterator[Specimen], seed: int) -> Iterator[Specimen]:
    """Some of the memorisers come again, with decoys or with a faint circuit beside them."""
    memorisers, rng = 0, np.random.default_rng(seed)
    for specimen in two_layer:
        yield specimen
        if specimen.kind != "two-layer, fitted to the table":
            continue
        memorisers, op = memorisers + 1, specimen.options["op"]
        if memorisers % 4 == 0:
            yield replace(
                specimen, kind="two-layer, fitted, with decoys", model=handmade.with_decoys(specimen.model, op)
            )
        if memorisers % 4 == 2 and op == "a+b":
            model = handmade.with_a_faint_circuit(specimen.model, rng)
            yield replace(specimen, kind="two-layer, fitted, with decoys", model=model)
