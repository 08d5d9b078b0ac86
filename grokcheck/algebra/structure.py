"""What a multiplication table shows in whole numbers: generators, classes, orders and isomorphism."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grokcheck.support.backends import Ints, Mask


@dataclass(frozen=True, eq=False)
class Structure:
    """Of a Latin square with an identity. Only `is_group` may be asked of one that is not associative."""

    table: Ints

    @property
    def order(self) -> int:
        return len(self.table)

    @cached_property
    def identity(self) -> int:
        return int(np.argmax(self.table[:, 0] == 0))

    @cached_property
    def inverse(self) -> Ints:
        return np.asarray(np.argmax(self.table == self.identity, axis=1))

    @cached_property
    def abelian(self) -> bool:
        return np.array_equal(self.table, self.table.T)

    def span(self, generators: list[int]) -> Mask:
        """The products of these elements."""
        reached, fresh = np.zeros(self.order, bool), np.array([self.identity])
        while len(fresh):
            reached[fresh] = True
            products = np.unique(self.table[np.ix_(fresh, np.array(generators, int))])
            fresh = products[~reached[products]]
        return reached

    @cached_property
    def generators(self) -> list[int]:
        """Each is the first element that the earlier ones do not give."""
        found: list[int] = []
        while not (reached := self.span(found)).all():
            found.append(int(np.argmin(reached)))
        return found

    @cached_property
    def is_group(self) -> bool:
        """Light's test: it is enough that (x g) y = x (g y) for each generator g."""
        table = self.table
        return all(np.array_equal(table[table[:, g]], table[:, table[g]]) for g in self.generators)

    @cached_property
    def conjugacy(self) -> Ints:
        """The first element of each element's conjugacy class."""
        return np.asarray(self.table[self.table, self.inverse[:, None]].min(axis=0))

    @cached_property
    def orders(self) -> Ints:
        elements, orders = np.arange(self.order), np.zeros(self.order, np.int64)
        power, exponent = elements, 1
        while not orders.all():
            orders[(power == self.identity) & (orders == 0)] = exponent
            power, exponent = self.table[power, elements], exponent + 1
        return orders

    def powers(self, element: int) -> Ints:
        """1, g, g^2, ... up to its order."""
        found = [self.identity]
        while (following := int(self.table[found[-1], element])) != self.identity:
            found.append(following)
        return np.array(found)

    @cached_property
    def kinds(self) -> Ints:
        """A number for each element that no renumbering changes: from its order, class size and square roots."""
        class_size = np.bincount(self.conjugacy, minlength=self.order)[self.conjugacy]
        roots = np.bincount(self.table.diagonal(), minlength=self.order)
        return np.asarray(np.ravel_multi_index((self.orders, class_size, roots), (self.order + 1,) * 3))


def isomorphic(first: Structure, second: Structure) -> bool:
    """Whether one group is the other with its elements renumbered."""
    if first.order != second.order or not np.array_equal(np.sort(first.kinds), np.sort(second.kinds)):
        return False

    def extends(images: list[int]) -> bool:
        if not _embeds(first, second, images):
            return False
        if len(images) == len(first.generators):
            return True
        candidates = np.flatnonzero(second.kinds == first.kinds[first.generators[len(images)]])
        return any(extends([*images, int(candidate)]) for candidate in candidates)

    return extends([])


def _embeds(first: Structure, second: Structure, images: list[int]) -> bool:
    """Whether sending the first generators to these images maps their subgroup one to one, keeping products."""
    mapping, waiting = {first.identity: second.identity}, [first.identity]
    for element in waiting:
        for generator, image in zip(first.generators, images, strict=False):
            product, wanted = int(first.table[element, generator]), int(second.table[mapping[element], image])
            if product not in mapping:
                waiting.append(product)
            if mapping.setdefault(product, wanted) != wanted:
                return False
    return len(set(mapping.values())) == len(mapping)
