"""What a bound gives, or why it gives nothing."""

import math
from dataclasses import dataclass

from grokcheck.errors import InputError


class NotCovered(InputError):
    """A bound was given a network or task that its argument says nothing about."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A margin is at least `lead` less every cost."""

    source: str  # what the lead is
    lead: float
    costs: dict[str, float]

    @property
    def margin(self) -> float:
        """Overflow and NaN bound nothing."""
        margin = self.lead - sum(self.costs.values())
        return margin if math.isfinite(margin) else -math.inf

    @property
    def entries(self) -> dict[str, float]:
        return {self.source: self.lead, **self.costs}
