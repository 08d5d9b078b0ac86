"""Claims about the critical fraction: the least share of the pairs from which a run generalises."""

from dataclasses import replace

from grokcheck.checks.catalogue import Finding
from grokcheck.experiments.scaling import LAWS, Scaling
from grokcheck.experiments.study import SMALL, Study
from grokcheck.experiments.verdicts import Condition, claim, not_established, verdict

NEURONS_A_RESIDUE = 5  # at least, so that a larger modulus does not run short of them


@claim("transition")
def transition(study: Study) -> Finding:
    """Held-out accuracy has a sharp transition in the training fraction."""
    extra = study.critical_fraction(SMALL) - study.critical_fraction(SMALL, level=0.5)
    return verdict(Condition("extra training fraction from 50% to 99% held out, at p=23", extra.estimate(), below=0.15))


@claim("critical-fraction")
def critical_fraction(study: Study) -> Finding:
    """At p = 23 the transition lies at a training fraction of about 0.4 to 0.5."""
    found = study.critical_fraction(SMALL).estimate()
    return verdict(Condition("critical fraction at p=23", found, above=0.4, below=0.5))


@claim("width")
def width(study: Study) -> Finding:
    """The critical fraction barely depends on the width."""
    change = study.critical_fraction(replace(SMALL, width=512)) - study.critical_fraction(SMALL)
    what = "change in the critical fraction from N=128 to 512"
    return verdict(Condition(what, change.estimate(), above=-0.1, below=0.1))


@claim("modulus")
def modulus(study: Study) -> Finding:
    """The critical fraction falls with p, more like log(p)/p than like 1/p."""
    recipes = [replace(SMALL, p=p, width=max(SMALL.width, NEURONS_A_RESIDUE * p)) for p in study.scale.moduli]
    scaling = study.exhibits.scaling = Scaling({recipe.p: study.critical_fraction(recipe) for recipe in recipes})
    misfits = {name: scaling.misfit(law) for name, law in LAWS.items()}
    by_law = ", ".join(f"of {name} {misfit.estimate()}" for name, misfit in misfits.items())
    by_modulus = [f"at p={p}: {fraction.estimate()}" for p, fraction in scaling.fractions.items()]
    return verdict(
        Condition("misfit of log(p)/p less that of 1/p", (misfits["log(p)/p"] - misfits["1/p"]).estimate(), below=0),
        Condition("exponent of p", scaling.exponent().estimate(), below=0),
        note="\n".join([f"misfit {by_law}", *by_modulus]),
    )


@claim("momentum")
def momentum(study: Study) -> Finding:
    """Under gradient descent at one learning rate and number of steps, momentum lowers the critical fraction.
    This is not borne out, and is reported as a finding."""
    plain, heavy = (study.critical_fraction(replace(SMALL, optimizer="sgd", momentum=x)) for x in (0.0, 0.9))
    return not_established(
        Condition("change in the critical fraction with momentum 0.9", (heavy - plain).estimate(), below=0),
        note=f"without momentum {plain.estimate()}, with it {heavy.estimate()}",
    )
