"""A one-node Slurm cluster, with its configuration, key and state in a temporary folder."""

import contextlib
import ipaddress
import os
import secrets
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeAddr=127.0.0.1 CPUs=2 RealMemory=10000
PartitionName=short Nodes=node MaxTime=4:00:00 Default=YES
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return found


def cancel_all():
    output("scancel", "--user=root")
    until(lambda: not output("squeue", "--noheader"))


@contextlib.contextmanager
def _daemon(log, *command):
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as process:
        try:
            yield
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            print(log.read_text()[-2000:])


@contextlib.contextmanager
def running(patch):
    """Slurm listens on every address that there is, so it is started only where all of them are loopback."""
    addresses = [x.address for found in psutil.net_if_addrs().values() for x in found if x.family != psutil.AF_LINK]
    is_isolated = all(ipaddress.ip_address(address).is_loopback for address in addresses)
    assert is_isolated, "these tests need a network of their own; run `nox -s slurm`"
    assert os.geteuid() == 0, "slurmd must run as root"
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as undo:
        folder = Path(name)
        folder.chmod(0o755)  # munged wants its socket within everyone's reach
        for part in ("state", "spool"):
            (folder / part).mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        host = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        paths = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        undo.enter_context(_daemon(folder / "munged.log", "munged", "-F", f"--socket={folder}/munge.socket", *paths))
        until((folder / "munge.socket").exists, 10)
        undo.enter_context(_daemon(folder / "slurmctld.log", "slurmctld", "-D"))
        undo.enter_context(_daemon(folder / "slurmd.log", "slurmd", "-D", "-N", "node"))
        until(lambda: output("sinfo", "--noheader", "--format=%T") == "idle", 30)
        yield
