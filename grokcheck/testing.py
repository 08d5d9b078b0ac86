"""Checks as pytest cases."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import pytest

from grokcheck.api.checking import check
from grokcheck.api.conformance import check_construction
from grokcheck.checks import conformance
from grokcheck.checks.of_models import MODEL_CHECKS
from grokcheck.checks.policy import UNCHECKED, Policy
from grokcheck.errors import InputError
from grokcheck.results import Report, Result, Status

__all__ = ["Case", "parametrize_with_checks"]


@dataclass(frozen=True)
class Case:
    """One check. Calling it passes, fails or skips the test."""

    id: str
    report: Callable[[], Report]
    subject: str | None = None

    @property
    def result(self) -> Result:
        return self.report()[self.id if self.subject is None else (self.id, self.subject)]

    def __call__(self) -> None:
        __tracebackhide__ = True
        report = self.report()
        for error in report.failures if self.subject is None else ():  # a finished report has a case for it
            if error.id == UNCHECKED and self.id in error.witness:
                pytest.fail(str(error), pytrace=False)
        if self.id not in report:  # waivers.unused, where every waiver was used
            return
        if report.fails(self.result):
            pytest.fail(str(self.result), pytrace=False)
        if not report.passed and not report.failures:
            pytest.fail(f"{report.summary}\n{self.result}", pytrace=False)
        if self.result.status == Status.WAIVED:
            pytest.xfail(self.result.message)
        if self.result.status != Status.PASS:
            pytest.skip(f"{self.result.status}: {self.result.message}")


def parametrize_with_checks(
    model: object = None, *, construction: Callable[..., object] | None = None, **options: Any
) -> Callable[[Callable[..., object]], Any]:
    """Decorate `def test_model(check): check()` to get one case for each check.

    Takes the arguments of `grokcheck.check`, and evaluates the model once in each process, when its
    first case runs. `construction=` takes those of `check_construction` instead. A finished `Report`,
    such as an audit's, may stand for the model.
    """
    if construction and model is not None:
        raise InputError("give a model or construction=, not both; each needs a test of its own")
    if isinstance(model, Report):
        if options:
            raise InputError("a finished report takes no options")
        cases = [Case(result.id, lambda: model, result.subject) for result in model]
    else:
        rules = [rule.name for rule in fields(Policy) if options.get(rule.name) is not None]
        policy = Policy(**{key: options[key] for key in rules})
        options |= {key: getattr(policy, key) for key in rules}  # a generator is spent by now
        ids = [check.id for check in policy.checks(conformance.CHECKS if construction else MODEL_CHECKS)]
        if construction:
            run = functools.partial(check_construction, construction, **options)
        else:
            run = functools.partial(check, model, **{"metrics": False, **options})
        report = functools.cache(run)
        if policy.waive:
            ids.append("waivers.unused")
        cases = [Case(id, report) for id in ids]
    if not cases:
        raise InputError("no check is selected")
    several = len({case.subject for case in cases}) > 1
    names = [f"{case.subject}:{case.id}" if several else case.id for case in cases]

    def decorate(test: Callable[..., object]) -> object:
        @functools.wraps(test)
        def judged(*args: object, check: Case, **kwargs: object) -> None:
            __tracebackhide__ = True
            test(*args, check=check, **kwargs)
            check()  # a test that forgets to call it must not pass

        return pytest.mark.parametrize("check", cases, ids=names)(judged)

    return decorate
