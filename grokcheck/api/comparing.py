"""`compare`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from grokcheck.checks import comparison
from grokcheck.checks.contrasts import ALPHA, Comparison
from grokcheck.checks.outcomes import LEARNT, Judging
from grokcheck.checks.policy import Policy, PolicyKeywords
from grokcheck.checks.provenance import hashes, provenance
from grokcheck.errors import InputError, one_of, real, reusable
from grokcheck.readers.logs import log_files
from grokcheck.readers.logs.groups import MAX_GROUPS, expand, in_pairs, read_groups
from grokcheck.results import Report

WHOLE = "all groups"


def compare(
    groups: Mapping[str, object],
    *,
    faster: str | None = None,
    paired: bool = False,
    alpha: float = ALPHA,
    accept: Sequence[str] = ("grokked",),
    threshold: float = LEARNT,
    p: int | None = None,
    columns: str | Sequence[str | int] | None = None,
    run: str | int | None = None,
    held_out: str | None = None,
    percent: bool | None = None,
    **policy: Unpack[PolicyKeywords],
) -> Report:
    """Compare how soon groups of runs generalise. A group is a pattern, or anything that `audit_curves` reads.

    With `faster`, the report passes only if that group's lead over every other has a p-value under `alpha`.
    Without it, a pass says only that the runs could be compared. `paired` matches runs by their seeds or names.
    The other keywords are those of `audit_curves`.
    """
    rules = Policy(**policy)
    checks = rules.checks(comparison.CHECKS)
    _require_names(groups)
    if faster is not None:
        one_of("group", faster, groups)
        if all(check.id != comparison.FASTER for check in checks):
            raise InputError(f"{comparison.FASTER} is not selected; select it, or do not name a faster group")
    if not isinstance(paired, bool):
        raise InputError(f"paired must be True or False, not {paired!r}")
    judging = Judging.of(accept, p, threshold)
    alpha = real("alpha", alpha, 1e-6, 0.25)

    sources = {name: expand(reusable("a group", source)) for name, source in groups.items()}
    logs = read_groups(sources, columns=columns, run=run, held_out=held_out, percent=percent)
    logs = in_pairs(logs) if paired else logs
    curves = {name: list(map(judging.curve, group)) for name, group in logs.items()}
    study = Comparison(curves, faster, paired, alpha)

    of_all = [check for check in checks if check not in (*comparison.OF_GROUP, *comparison.OF_TWO)]
    results = []
    for family, subjects in ((comparison.OF_GROUP, study.cohorts), (comparison.OF_TWO, study.contrasts)):
        for subject in subjects:
            results += rules.run([check for check in checks if check in family], subject, subject.name)
    results += rules.run(of_all, study, WHOLE)
    opened = [file for source in sources.values() for file in log_files(source)]
    about = provenance(threshold=judging.threshold, test=study.method, alpha=alpha, **hashes(*opened))
    return rules.report(results, provenance=about, sources={WHOLE: study})


def _require_names(groups: Mapping[str, object]) -> None:
    if not isinstance(groups, Mapping) or not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(f"give from 2 to {MAX_GROUPS} groups, each as a name and its logs")
    taken = {WHOLE, *(f"{one} vs {other}" for one in groups for other in groups)}
    for name in groups:
        if not isinstance(name, str) or not name.strip() or not name.isprintable() or name in taken:
            raise InputError(f"{name!r} cannot name a group; give a line of text that the report has no other use for")
