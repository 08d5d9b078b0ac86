"""Every session runs in the one environment that `install` builds, so torch is installed once."""

import hashlib
import os
import shutil
from pathlib import Path

import nox

nox.needs_version = ">=2026.12"
nox.options.parallel = 2
nox.options.sessions = ["symbolic", "properties"]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ENVIRONMENT = Path(".nox", "install").resolve()
BIN = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
LENS_NEEDS = ["accelerate", "better-abc", "datasets", "einops", "fancy-einsum", "jaxtyping", "sentencepiece"]
LENS_NEEDS += ["typeguard", "wandb"]
# A network with only loopback, and processes that all end with the first. Slurm's resolver wants a second address.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"]
ISOLATED += ['ip link set lo up; ip address add 127.0.0.2/8 dev lo; "$@"', "sh"]
SHARED = {"venv_backend": "none", "requires": ["install"]}


def python(session: nox.Session, *arguments: str, env: dict[str, str] | None = None) -> None:
    session.run(str(BIN / "python"), *arguments, env=env, external=True)


def pytest(session: nox.Session, folder: str, workers: int) -> None:
    """Cores go to pytest's workers, so each worker gets one thread."""
    python(session, "-m", "pytest", folder, "-n", str(max(1, workers)), *session.posargs, env=ONE_THREAD)


@nox.session(venv_backend="venv", reuse_venv=True)
def install(session: nox.Session) -> None:
    """Install grokcheck and its tools, unless nothing has changed."""
    inputs = Path("pyproject.toml").read_bytes() + Path("constraints.txt").read_bytes() + bytes(ENVIRONMENT)
    digest, stamp = hashlib.sha256(inputs).hexdigest(), ENVIRONMENT / "installed"
    stale = not stamp.exists() or stamp.read_text() != digest
    if stale and session.run_install("python", "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", ".[dev]"):
        stamp.write_text(digest)


@nox.session(**SHARED, allow_parallel=True)
def symbolic(session: nox.Session) -> None:
    """Prove the theory."""
    pytest(session, "symbolic", CORES // 4)


@nox.session(**SHARED, allow_parallel=True)
def properties(session: nox.Session) -> None:
    """Test its properties on every backend. Try -- --hypothesis-profile thorough, or -- --device cuda."""
    pytest(session, "properties", min(CORES, 16))


@nox.session(**SHARED)
def tests(session: nox.Session) -> None:
    """Test the toolkit itself."""
    pytest(session, "tests", min(CORES, 16))


@nox.session(**SHARED)
def lint(session: nox.Session) -> None:
    """Run ruff, strict mypy and the import layering."""
    python(session, "-m", "ruff", "check", ".")
    python(session, "-m", "ruff", "format", "--check", ".")
    python(session, "-m", "mypy")
    session.run(str(BIN / "lint-imports"), external=True)


@nox.session(**SHARED)
def playground(session: nox.Session) -> None:
    """Drive the playground in headless Chromium, which must be on the PATH."""
    python(session, "-m", "pytest", "tests/test_playground.py", "-m", "browser", *session.posargs)


@nox.session(**SHARED)
def slurm(session: nox.Session) -> None:
    """Sweep on a one-node cluster of its own. Needs root, and Debian's slurm-wlm, munge and iproute2."""
    if missing := [name for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip") if not shutil.which(name)]:
        session.error(f"{', '.join(missing)} not found; as root, run: apt-get install slurm-wlm munge iproute2")
    tests = ["-m", "pytest", "tests/test_slurm.py", "-m", "slurm", *session.posargs]
    session.run(*ISOLATED, str(BIN / "python"), *tests, env=ONE_THREAD, external=True)


@nox.session(venv_backend="venv", reuse_venv=True)
def libraries(session: nox.Session) -> None:
    """Compare our readings with TransformerLens's and Flax's own logits, in an environment of its own."""
    session.install("-c", "constraints.txt", "-e", ".", "flax", "transformers", *LENS_NEEDS)
    session.install("--no-deps", "transformer-lens==2.16.1")  # which pins an old NumPy that it does not need
    session.run("python", "-m", "pytest", "tests/test_libraries.py", "-m", "libraries", *session.posargs)


@nox.session(**SHARED)
def reproduce(session: nox.Session) -> None:
    """Test the empirical claims. Add -- --full for moduli up to 97."""
    python(session, "-m", "grokcheck", "reproduce", *session.posargs)


@nox.session(**SHARED)
def calibration(session: nox.Session) -> None:
    """Measure the verdicts' error rates on a generated zoo of models."""
    python(session, "-m", "benchmarks.calibration", *session.posargs)


@nox.session(**SHARED)
def benchmarks(session: nox.Session) -> None:
    """Time each feature beside its baseline. Add -- WORD to run only the rows that hold it."""
    python(session, "-m", "benchmarks", *session.posargs)


@nox.session(venv_backend="venv", reuse_venv=True)
def gpu(session: nox.Session) -> None:
    """Run the suites and benchmarks on CUDA, and write the figures to build/gpu. Add -- cuda:N for another GPU."""
    device = session.posargs[0] if session.posargs else "cuda"
    if device != "cpu" and not shutil.which("nvidia-smi"):
        session.error("this session needs an NVIDIA GPU, and there is no nvidia-smi on the PATH; -- cpu rehearses it")
    session.install("-e", ".[dev]")  # without constraints.txt, so that torch may suit the driver
    session.run("python", "-m", "benchmarks.devices", device, "build/gpu/speed.md")
    suites = ["symbolic", "properties", "tests", "--device", device, "--junitxml", "build/gpu/suites.xml"]
    session.run("python", "-m", "pytest", *suites, "-n", str(min(CORES, 4)), env=ONE_THREAD)
