"""An explanation of a model, and how it shows itself: as text, as HTML, and as data for a JSON report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from grokcheck.metrics.description import CLUSTER_PURITY, ComponentSummary, HeadSummary, LayerSummary
from grokcheck.metrics.formula import Formula
from grokcheck.reports.sections import Section, as_html, as_text, latex_of
from grokcheck.results import Report

if TYPE_CHECKING:
    from grokcheck.neurons.formula import Expr

LISTED = 12  # components in a table, and terms in a formula that is printed; the data has them all
_READINGS = {
    "pizza": "It reads as the pizza algorithm of Zhong et al.",
    "clock": "It reads as the clock algorithm of Zhong et al.",
    "neither": "It reads as neither the clock nor the pizza of Zhong et al., which is common.",
    None: "Both are algorithms of waves, and this model fails the checks of those, so neither is claimed.",
}


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    report: Report  # the model's check
    key_frequencies: list[int | str]  # or, for a group that is not cyclic, the names of the key components
    spectrum: list[ComponentSummary]  # every component, strongest first
    fitted: Formula | None
    layers: list[LayerSummary]
    heads: list[HeadSummary]
    lacking: str = ""  # why there are no components, or no layers
    scope: str = ""  # which inputs are explained, and in what order, where that is not all of them as numbered

    @property
    def components(self) -> list[ComponentSummary]:
        """The key ones, strongest first."""
        return self.spectrum[: len(self.key_frequencies)]

    @property
    def explained(self) -> float:
        """The share of the logits' variance that the formula explains."""
        return sum(component.share for component in self.components)

    @property
    def formula(self) -> "Expr":
        return self.fitted and self.fitted.expression

    @property
    def formula_margin(self) -> float | None:
        return self.fitted.margin if self.fitted else None

    @property
    def latex(self) -> str | None:
        return latex_of(self.formula) if self.fitted else None

    @property
    def algorithm(self) -> str | None:
        """One of "clock", "pizza" and "neither"; None where the measures do not apply, or it fails `fourier`."""
        is_refuted = any(result.id.startswith("fourier.") for result in self.report.failures)
        return None if is_refuted else self.report.metrics.get("algorithm")

    @property
    def passed(self) -> bool:
        return self.report.passed

    def __bool__(self) -> bool:
        return self.passed

    def data(self) -> dict[str, object]:
        heads = [{key: x for key, x in vars(head).items() if key != "pattern"} for head in self.heads]
        return {
            "key_frequencies": self.key_frequencies,
            "components": list(map(asdict, self.components)),
            "explained": self.explained,
            "formula": self.fitted and str(self.formula),
            "formula_latex": self.latex,
            "formula_margin": self.formula_margin,
            "layers": list(map(asdict, self.layers)),
            "heads": heads,
            "algorithm": self.algorithm,
        }

    def sections(self) -> list[Section]:
        scope = Section("Scope", self.scope) if self.scope else None
        findings = (self._of_components(), self._of_formula(), self._of_layers(), self._of_heads(), self._of_reading())
        parts = (scope, *findings)
        return [section for section in parts if section]

    def account(self) -> str:
        """The explanation without the report's checks."""
        return as_text(self.sections())

    def __repr__(self) -> str:
        return f"{self.account()}\n\n{self.report!r}"

    def _repr_html_(self) -> str:
        from grokcheck.reports.illustration import of_explanation

        return as_html(self.sections(), of_explanation(self)) + self.report._repr_html_()

    def _of_components(self) -> Section:
        if not self.components:
            return Section("Key components", f"There are none: {self.lacking}.")
        noun = "frequencies" if self.components[0].frequency else "components"
        text = (
            f"{len(self.components)} of the {len(self.spectrum)} {noun} have at least 1% of the strongest one's share."
        )
        if len(self.components) > LISTED:
            text += f" The first {LISTED} are listed."
        text += " The last column is the accuracy with that one taken out of the logits."
        rows = [
            [
                x.name,
                f"{x.share:.2%}",
                f"{x.similarity:.3f}",
                "-" if x.neurons is None else str(x.neurons),
                f"{x.accuracy_without:.1%}",
            ]
            for x in self.components[:LISTED]
        ]
        return Section(f"Key {noun}", text, ("", "share of logits", "similarity", "neurons", "without it"), rows)

    def _of_formula(self) -> Section | None:
        if self.fitted is None:
            return None
        margin = self.fitted.margin
        outcome = "so alone it gives every answer" if margin > 1e-9 else "so alone it does not single out the answer"
        text = (
            f"This explains {self.explained:.1%} of the logits' variance. Its own margin is {margin:.4g}, {outcome}. "
            f"Here {self.fitted.notation}."
        )
        terms = self.formula.as_ordered_terms()
        if len(terms) > LISTED:
            text += f" Only the {LISTED} largest of its {len(terms)} terms are shown."
        largest = sorted(terms, key=lambda term: -abs(term.as_coeff_Mul()[0]))[:LISTED]
        return Section("Formula", text, formula=type(self.formula)(*largest) if len(terms) > 1 else self.formula)

    def _of_layers(self) -> Section | None:
        if not self.layers:
            reason = self.lacking or "no layer of neurons combines the operands"
            return Section("Layers", f"None is shown: {reason}.") if self.components else None
        rows = [
            [
                layer.name + (" *" if layer.leading else ""),
                f"{layer.purity:.3f}",
                f"{layer.importance:.0%}",
                f"{sum(map(len, layer.clusters.values()))} of {layer.width}",
                _largest({name: len(members) for name, members in layer.clusters.items()}, "d"),
                _largest(layer.read_out, ".0%"),
            ]
            for layer in self.layers
        ]
        text = f"A neuron is in a cluster if over {CLUSTER_PURITY:.0%} of its variance is in one component's waves."
        if any(layer.leading for layer in self.layers):
            text += " The verdict is about the layer with a star."
        return Section("Layers", text, ("", "purity", "importance", "clustered", "clusters", "read-out"), rows)

    def _of_heads(self) -> Section | None:
        if not self.heads:
            return None
        rows = [
            [
                f"{head.layer}, head {head.head}",
                *(f"{share:.1%}" for share in head.attention.values()),
                f"{head.component} ({head.purity:.0%})" if head.component else "-",
            ]
            for head in self.heads
        ]
        header = ("", *(f"to {token}" for token in self.heads[0].attention), "varies with")
        text = "Mean softmax weights at the answer's position; and the strongest wave in those on a, with its share."
        return Section("Attention", text, header, rows)

    def _of_reading(self) -> Section | None:
        if self.report.metrics.get("algorithm") is None:
            return None
        names = ("circularity", "gradient_symmetricity", "distance_irrelevance")
        measures = ", ".join(f"{name.replace('_', ' ')} {self.report.metrics[name]:.3f}" for name in names)
        return Section("Clock or pizza", f"{_READINGS[self.algorithm]} It has {measures}.")


def _largest(values: Mapping[str, float], form: str, count: int = 3) -> str:
    ranked = sorted(values, key=lambda name: -values[name])
    listed = [f"{name.replace('frequency ', 'k=')}: {values[name]:{form}}" for name in ranked[:count]]
    return ", ".join([*listed, "..."] if len(ranked) > count else listed) or "-"
