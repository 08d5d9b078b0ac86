"""Shared by the three suites: the backends to run on, and the Hypothesis profiles."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from grokcheck import InputError
from grokcheck.support import backends

settings.register_profile(
    "quick",
    max_examples=100,
    deadline=None,
    derandomize=False,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=2000)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", action="append", help="numpy, cpu, cuda or cuda:N; repeatable. Default: all here.")


def pytest_configure(config):
    for name in config.getoption("--device") or ():
        try:
            backends.backend(name)
        except InputError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        names = metafunc.config.getoption("--device") or backends.available()
        metafunc.parametrize("device", names, ids=[f"on-{name}" for name in names])


def pytest_terminal_summary(terminalreporter):
    finished = (*terminalreporter.stats.get("passed", ()), *terminalreporter.stats.get("failed", ()))
    ran = Counter(x.nodeid.split("[on-")[1].split("-")[0].rstrip("]") for x in finished if "[on-" in x.nodeid)
    if ran:
        terminalreporter.write_line(
            f"backends that ran: {', '.join(f'{x} ({n} tests)' for x, n in sorted(ran.items()))}"
        )
