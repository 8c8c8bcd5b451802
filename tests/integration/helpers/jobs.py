"""Submits and follows jobs as a user at a login node would."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest
from harness import ROOT, TRAINER, run, wait_until

JOBSCRIPTS = ROOT / "jobscripts"
DEBIAN = ROOT / ".deps" / "debian"

# The nodes' cores are declared, not real, so each rank gets one thread.
SMALL = ["--model", "tiny", "--image-size", "32", "--threads", "1"]


def needs(path):
    if not Path(path).exists():
        pytest.skip(f"needs {path}, which test.sh installs when it is root")
    return path


def version():
    return run([TRAINER, "--version"], ROOT).out.split()[1]


def lmod():
    return f"source {needs('/usr/share/lmod/lmod/init/bash')}"


def environment_modules():
    (program,) = (path for path in needs(DEBIAN).rglob("modulecmd.tcl") if not path.is_symlink())
    return f'module() {{ eval "$(tclsh {quoted(program)} bash "$@")"; }}'


def quoted(*words):
    return shlex.join(map(str, words))


def with_module(prefix, command):
    """`command`, in a shell that has loaded the install's module."""
    load = f"module use {quoted(prefix / 'share/modulefiles')}; module load trainer"
    return ["bash", "-c", f'{lmod()}; {load} && exec "$@"', "bash", *command]


def small_job(data, **extra):
    """The environment that shrinks a jobscript's work."""
    return {"TRAINER_SITE": "generic", "DATA_DIR": data, "EPOCHS": 1, "BATCH_SIZE": 4} | extra


def queued(job):
    return run(["squeue", "-h", "-j", job, "-o", "%T"], os.curdir, expect=None).out.strip()


class Job:
    """A job that `command` submits with sbatch --parsable. It is cancelled if the test leaves it behind."""

    def __init__(self, command, folder, env=None):
        self.folder = Path(folder)
        self.id = run(command, folder, env=env).out.strip()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if queued(self.id):
            run(["scancel", self.id], self.folder, expect=None)

    @property
    def log(self):
        path = self.folder / f"slurm-{self.id}.out"
        return path.read_text() if path.exists() else ""

    def wait(self):
        """Returns what scontrol says of the ended job."""
        wait_until(lambda: not queued(self.id), timeout=600)
        words = run(["scontrol", "show", "job", self.id], self.folder).out.split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def complete(self):
        with self:
            assert self.wait()["JobState"] == "COMPLETED", self.log
        return self


def signal_one_rank(path):
    """Of the two ranks whose command line names `path`, which is one test's own."""
    ranks = run(["pgrep", "-f", f"^{TRAINER} .* {path}"], path.parent).out.split()
    assert len(ranks) == 2
    os.kill(int(ranks[1]), signal.SIGTERM)


def records(folder):
    paths = sorted(path for path in Path(folder).rglob("*.json") if path.name != "summary.json")
    return [json.loads(path.read_text()) for path in paths]
