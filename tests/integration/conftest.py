"""Shared fixtures, and the rules by which pytest-xdist may run tests at the same time."""

import fcntl
import os
from pathlib import Path

import pytest
from harness import BIN, CMAKE, ROOT, run


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """Makes 128 training and 32 validation images of 4 classes, in Tiny ImageNet's layout. Only read it."""
    folder = tmp_path_factory.mktemp("data")
    sizes = ["--classes", 4, "--train-per-class", 32, "--val-per-class", 8]
    run([BIN / "make-demo-data", "demo", *sizes], folder)
    return folder / "demo"


@pytest.fixture(scope="session")
def cluster():
    """Returns the folder of the private SLURM cluster, at which srun and sbatch already point."""
    if "MINI_SLURM_DIR" not in os.environ:
        pytest.skip("needs the private SLURM cluster, which test.sh starts when it is root")
    return os.environ["MINI_SLURM_DIR"]


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Installs the build into a new prefix, which tests must not change."""
    folder = tmp_path_factory.mktemp("prefix")
    run([CMAKE, "--install", ROOT / "build", "--prefix", folder], folder)
    return folder


@pytest.hookimpl(tryfirst=True)  # pytest-xdist reads the groups in its own hook of this name.
def pytest_collection_modifyitems(items):
    """Keeps the cluster's tests on one worker, since they count its jobs and the bytes on its links.

    Any other test stays with its file, so that a module's fixtures are made once.
    """
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("cluster" if "cluster" in item.fixturenames else item.path.stem)
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Runs a test that is marked exclusive, and its fixtures, while the other workers wait."""
    if not hasattr(item.config, "workerinput"):
        return (yield)
    shared = Path(item.config.option.basetemp).parent
    with open(shared / "running.lock", "w") as running:
        # A worker waits with the queue's lock held, so that later tests cannot overtake an exclusive one.
        with open(shared / "queue.lock", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(running, fcntl.LOCK_EX if item.get_closest_marker("exclusive") else fcntl.LOCK_SH)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr}"
    return report
