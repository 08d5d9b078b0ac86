"""A generated zoo of good and bad models, each labelled by how it was made and by a plain forward pass."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.zoo import deep, handmade, shallow
from benchmarks.zoo.specimen import Specimen


def sums(*moduli: int) -> list[tuple[int, str]]:
    return [(p, "a+b") for p in moduli]


def modular(cache: Path) -> Iterator[Specimen]:
    others = [(17, "a-b"), (23, "a*b"), (19, "a/b"), (29, "a*b")]
    trained = shallow.specimens(sums(7, 11, 12, 13, 17, 19, 23, 24, 29, 31, 37, 47, 59, 97) + others, 0, cache)
    yield from with_disguises(trained)
    counts = {"deep MLP": (100, 90), "transformer": (70, 45), "fused transformer": (16, 12)}
    yield from deep.specimens([*sums(19, 23, 24, 29, 31, 37), (29, "a-b"), (29, "a*b"), (23, "a/b")], counts, 0, cache)
    yield from handmade.specimens([*sums(5, 7, 8, 11, 13, 17, 23, 24), (13, "a*b"), (17, "a-b")])


def with_disguises(two_layer: Iterator[Specimen]) -> Iterator[Specimen]:
    """Every fourth memoriser comes again, with decoys."""
    memorisers = 0
    for specimen in two_layer:
        yield specimen
        if specimen.right and not specimen.good and (memorisers := memorisers + 1) % 4 == 0:
            model = handmade.with_decoys(specimen.model, specimen.options["op"])
            yield replace(specimen, kind="two-layer, fitted, with decoys", model=model)
