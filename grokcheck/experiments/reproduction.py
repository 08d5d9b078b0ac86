"""`reproduce`: one study, on which every claim is judged."""

from typing import Any

from grokcheck.checks.policy import Policy
from grokcheck.checks.provenance import provenance
from grokcheck.errors import integer
from grokcheck.experiments.claims import CLAIMS
from grokcheck.experiments.estimates import INTERVALS
from grokcheck.experiments.study import FULL, QUICK, Study
from grokcheck.results import Report
from grokcheck.support import files
from grokcheck.support.backends import Device, torch_device


def reproduce(
    *,
    full: bool = False,
    seed: int = 0,
    directory: files.PathLike | None = None,
    device: Device = None,
    **policy: Any,
) -> Report:
    """Train, and judge every claim. `directory` keeps the runs. Also takes `select`, `waive` and `strict`."""
    rules, place = Policy(**policy), torch_device(device)
    study = Study(FULL if full else QUICK, integer("seed", seed, 0), directory, place)
    results = rules.run(rules.checks(CLAIMS), study)
    form, seeds = "full" if full else "quick", study.scale.seeds
    about = provenance(form=form, seeds=seeds, seed=seed, intervals=INTERVALS, device=str(place))
    return rules.report(results, provenance=about, sources={"": study})
