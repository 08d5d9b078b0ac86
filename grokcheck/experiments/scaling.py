"""How the critical fraction depends on the modulus, with the search's resolution carried through."""

from collections.abc import Callable, Mapping

import numpy as np

from grokcheck.experiments.estimates import Bracketed
from grokcheck.support.backends import Floats

Law = Callable[[Floats], Floats]  # of p, up to a constant factor
LAWS: dict[str, Law] = {"1/p": lambda p: 1 / p, "log(p)/p": lambda p: np.log(p) / p}


class Scaling:
    """Fits to each seed's critical fractions by modulus, in logarithms."""

    def __init__(self, fractions: Mapping[int, Bracketed]) -> None:
        self.fractions = fractions
        self.moduli = np.array(list(fractions), float)
        logs = [fraction.log() for fraction in fractions.values()]
        self._logs = np.array([log.middle for log in logs])  # (moduli, seeds)
        self._radii = np.array([log.radius for log in logs])

    def exponent(self) -> Bracketed:
        """The least-squares slope, and the most that it changes as the fractions move within their brackets."""
        centred = np.log(self.moduli) - np.log(self.moduli).mean()
        weights = centred / (centred @ centred)
        return Bracketed(weights @ self._logs, np.abs(weights) @ self._radii)

    def misfit(self, law: Law) -> Bracketed:
        """The root mean square error with the best factor. That is a seminorm, so it moves no more than the data."""
        errors = self._logs - np.log(law(self.moduli))[:, None]
        return Bracketed(errors.std(axis=0), np.sqrt(np.mean(self._radii**2, axis=0)))

    def fitted(self, law: Law, p: Floats) -> Floats:
        """The law at p, with the factor that is best for all the seeds together."""
        return np.asarray(law(p) * np.exp(np.mean(self._logs - np.log(law(self.moduli))[:, None])))
