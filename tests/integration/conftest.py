import os

import pytest
from harness import BIN, CMAKE, ROOT, run


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """4 classes in Tiny ImageNet's layout: 128 training and 32 validation images. Do not change it."""
    folder = tmp_path_factory.mktemp("data")
    sizes = ["--classes", 4, "--train-per-class", 32, "--val-per-class", 8]
    run([BIN / "make-demo-data", "demo", *sizes], folder)
    return folder / "demo"


@pytest.fixture(scope="session")
def cluster():
    """The folder of the private SLURM cluster, at which srun and sbatch already point."""
    if "MINI_SLURM_DIR" not in os.environ:
        pytest.skip("needs the private SLURM cluster, which test.sh starts when it is root")
    return os.environ["MINI_SLURM_DIR"]


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """A fresh install of the build. Do not change it."""
    folder = tmp_path_factory.mktemp("prefix")
    run([CMAKE, "--install", ROOT / "build", "--prefix", folder], folder)
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips: {report.longrepr}"
    return report
