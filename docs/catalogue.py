"""Writes checks.md from the checks' own declarations: python docs/catalogue.py"""

import itertools
from pathlib import Path

from grokcheck.checks.families import CATALOGUE
from grokcheck.experiments.claims import CLAIMS

INTRODUCTION = """\
# Catalogue of checks

Written by `python docs/catalogue.py` from the code. Change a limit with `limits={ID: NUMBER}`,
`--limit ID=NUMBER` or `[tool.grokcheck.limits]`.

| Status | Meaning | Fails the run |
|---|---|---|
| `pass`, `fail` | the claim holds, or does not | `fail` |
| `undecided` | the evidence goes neither way | under `--strict` |
| `finding` | evidence on a claim that is [not established](claims.md#findings); it is no pass | no |
| `skip` | something is missing, and the message says what | no |
| `waived` | it failed, and you gave a reason | no |
| `error` | the check crashed; this cannot be waived | yes, with exit status 2 |

A run passes only if at least one check passed. Evidence is `symbolic` (derived by SymPy), `certified` (a
bound that includes rounding), `exhaustive` (every pair or row) or `sampled`. Four results come from the
gate itself: `request.unchecked`, `waivers.unused`, `baseline.regression` and `nothing-checked`; see
[the gate](gate.md).
"""


def render() -> str:
    parts = [INTRODUCTION]
    for family, checks in itertools.groupby(CATALOGUE, lambda check: check.id.split(".")[0]):
        parts.append(f"## {family}\n")
        for check in checks:
            limit = "" if check.limit is None else f"Default limit: {check.limit:g}. "
            text = check.description.replace("Why:", "*Why:*").replace("Failure:", "*A failure means:*")
            parts.append(f"### `{check.id}`\n\n{text}\n\n{limit}Evidence: {check.evidence}.\n")
    stated = {claim.id: claim.description.replace("*", r"\*").replace("\n", " ") for claim in CLAIMS}
    rows = (f"| `{id}` | {text} |\n" for id, text in stated.items())
    parts.append("## claim\n\nThese run under [`grokcheck reproduce`](claims.md).\n")
    return "\n".join([*parts, "| Id | Claim |\n|---|---|\n" + "".join(rows)])


if __name__ == "__main__":
    Path(__file__).with_name("checks.md").write_text(render())
