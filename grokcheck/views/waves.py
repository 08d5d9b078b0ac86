"""The waves in a site's inputs.

A component's *family* is its functions of each of the frame's forms: for frequency k, the waves in a, b, a + b and
a - b. A feature's *purity* is the share of its variance in its best family.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from grokcheck.algebra.frame import Form, Frame
from grokcheck.models.model import Values
from grokcheck.support.backends import Floats, Ints, Mask
from grokcheck.views.moments import Moments

ALONE = 1e-4  # a feature is a function of one operand if no more of its variance than this is left over


@dataclass(frozen=True, eq=False)
class Waves:
    """Of d neurons. Where a neuron has several inputs, as a gated one has, each that varies counts equally."""

    frame: Frame
    inputs: Sequence[Moments]

    @cached_property
    def coefficients(self) -> list[dict[Form, Floats]]:
        """For each input and form, (order - 1, d) in the group's basis, such that their squares are variances."""
        group = self.frame.group
        basis, is_real = group.basis / np.sqrt(group.order), group.sizes[group.owner] == 1
        found = [{form: basis @ means for form, means in x.by_form.items()} for x in self.inputs]
        for by_form in found:
            for form, values in by_form.items():
                if min(form) < 0:
                    values[is_real] = 0  # counted already, under the form with no minus
        return found

    @cached_property
    def spectra(self) -> Floats:
        """(components, d): the share of each neuron's variance in each family."""
        pool = self.frame.group.pool
        return self._shares(
            [pool(functools.reduce(np.add, map(np.square, by_form.values()))) for by_form in self.coefficients]
        )

    @cached_property
    def component(self) -> Ints:
        return np.asarray(self.spectra.argmax(axis=0))

    @cached_property
    def purity(self) -> Floats:
        return np.asarray(np.minimum(self.spectra.max(axis=0), 1))

    def spectra_in(self, form: Form) -> Floats:
        """The part of `spectra` that is a function of one form."""
        zero = np.zeros((self.frame.group.order - 1, len(self.inputs[0].mean)))
        return self._shares([self.frame.group.pool(np.square(x.get(form, zero))) for x in self.coefficients])

    def share_in(self, form: Form) -> Floats:
        """The share of each neuron's variance that is a function of one form."""
        zero = np.zeros((1, len(self.inputs[0].mean)))
        return self._shares([np.square(x.by_form.get(form, zero)).mean(axis=0) for x in self.inputs])

    @cached_property
    def _by_operand(self) -> Floats:
        return np.array([self.share_in(form) for form in self.frame.forms[: len(self.frame.tokens)]])

    @property
    def additive(self) -> Floats:
        """The share of each neuron's variance that is a sum of one term an operand."""
        return np.asarray(self._by_operand.sum(axis=0))

    @cached_property
    def joint(self) -> Mask:
        """The neurons that vary with more than one operand. The others belong to the embedding."""
        alone = self._by_operand.max(axis=0)
        return np.asarray((alone < 1 - ALONE) & np.any([x.variance > 0 for x in self.inputs], axis=0))

    def fit(self, components: Ints | None = None) -> "Fit":
        """Each neuron's part in its best family, or in these components' families."""
        group = self.frame.group
        owner = group.owner[:, None]
        chosen = owner == self.component if components is None else np.isin(owner, components)
        back = group.basis.T * np.sqrt(group.order)
        tables = [{form: back @ (x * chosen) for form, x in by_form.items()} for by_form in self.coefficients]
        variances = [np.sum([np.square(x).mean(axis=0) for x in by_form.values()], axis=0) for by_form in tables]
        return Fit(self.frame, tables, variances)

    def _shares(self, parts: list[Floats]) -> Floats:
        varying = np.maximum(np.sum([x.variance > 0 for x in self.inputs], axis=0), 1)
        shares = (
            part / np.where(x.variance > 0, x.variance, np.inf) for part, x in zip(parts, self.inputs, strict=True)
        )
        return np.asarray(np.nan_to_num(sum(shares) / varying, posinf=0))


@dataclass(frozen=True, eq=False)
class Fit:
    frame: Frame
    tables: list[dict[Form, Floats]]  # for each input of the site and each form, (order, d)
    variances: list[Floats]  # for each input, (d,)

    def at(self, index: int, elements: Ints) -> Values:
        """(n, d), with mean zero over the frame."""
        parts = (table[self.frame.word(form, elements)] for form, table in self.tables[index].items())
        total = next(parts)
        for part in parts:
            total += part
        return total


@lru_cache
def noise_purity(sizes: tuple[int, ...], operands: int) -> float:
    """The mean purity of a neuron with Gaussian weights on one-hot operands, from a fixed sample."""
    draws = max(64, 32768 // len(sizes))
    powers = np.random.default_rng(0).chisquare(operands * np.array(sizes), (draws, len(sizes)))
    return float(np.mean(powers.max(axis=1) / powers.sum(axis=1)))
