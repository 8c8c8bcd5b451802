"""A rank that hangs, fails, disagrees or drifts ends the whole job, and is named."""

import fcntl
import os
import re
import shutil
import signal
import socket

import pytest
from exchange import TWO_NODES_WITH_A_FAULTY_LINK
from harness import TRAINER, finish, run, trainer, wait_until
from survival import (
    FOREVER,
    flags,
    large_split,
    running,
    signal_rank,
    snapshot,
    spoil,
    train,
    training,
    unlike_ranks,
    wait_for_training,
)

SHORT_TIMEOUT = ["--stall-timeout", 3]
HOST = socket.gethostname()


def test_a_stopped_rank_0_is_named(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER, *SHORT_TIMEOUT, ranks=3) as process:
        wait_for_training(tmp_path)
        signal_rank(tmp_path, 0, signal.SIGSTOP)
        (error,) = finish(process, 1, timeout=60).errors
    assert re.search(rf"rank 0 on {HOST} does not answer.* waited for it in \w", error)


def test_a_rank_that_stops_while_it_stages_the_data_is_named(demo_data, tmp_path):
    large_split(demo_data, tmp_path / "train", 40_000)
    staged = ["--train-dir", tmp_path / "train", "--node_local_storage", "--root-dir", "local"]
    with training(demo_data, tmp_path, *staged, *SHORT_TIMEOUT, ranks=2) as process:
        wait_until((tmp_path / "local").exists)
        signal_rank(tmp_path, 0, signal.SIGSTOP)
        # mpirun wakes rank 0 to end it, so that rank may print a second error.
        error = finish(process, 1, timeout=60).errors[0]
    assert re.search(r"rank 0 on .* does not answer.* in staging the data", error)


def test_a_rank_that_hangs_names_itself(demo_data, tmp_path):
    os.mkfifo(tmp_path / "log")
    with open(tmp_path / "log", "r+b", buffering=0) as log:
        log.write(bytes(fcntl.fcntl(log, fcntl.F_GETPIPE_SZ)))  # A write to a full pipe hangs.
        command = [TRAINER, *flags(demo_data, *SHORT_TIMEOUT)]
        with running(
            unlike_ranks(["sh", "-c", 'exec "$@" >log', "sh", *command], command), tmp_path
        ) as process:
            (error,) = finish(process, 1, timeout=60).errors
    assert f"rank 0 on {HOST} has been stuck in planning" in error


@pytest.mark.exclusive
def test_a_job_that_is_suspended_as_a_whole_has_not_stalled(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER, "--stall-timeout", 2, "--time-limit", "5s") as process:
        wait_for_training(tmp_path)
        process.send_signal(signal.SIGSTOP)
        run(["sleep", 3], tmp_path)
        process.send_signal(signal.SIGCONT)
        finish(process, 75)


@pytest.mark.parametrize("split", ["--train-dir", "--val-dir"])
def test_an_error_on_one_rank_ends_all(demo_data, tmp_path, split):
    bad = large_split(demo_data, tmp_path / "split", 128)
    spoil(bad)
    (error,) = train(demo_data, tmp_path, split, tmp_path / "split", ranks=2, expect=2, timeout=60).errors
    assert str(bad) in error


@pytest.mark.parametrize("odd", [["--base-lr", 0.1], ["--train-dir", "elsewhere"]])
def test_ranks_with_other_flags_are_refused(demo_data, tmp_path, odd):
    command = [TRAINER, *flags(demo_data)]
    (error,) = run(unlike_ranks(command, [*command, *odd]), tmp_path, 2).errors
    assert f"on rank 1: ranks disagree: this one has '{odd[0]} {odd[1]}'" in error


def test_ranks_of_another_version_are_refused(demo_data, tmp_path):
    version = trainer(["--version"], tmp_path).out.split()[1]
    newer = "9" + version[1:]
    other = shutil.copy(TRAINER, tmp_path / "other")
    other.write_bytes(TRAINER.read_bytes().replace(f"{version} (".encode(), f"{newer} (".encode()))
    short = flags(demo_data, "--epochs", 1)
    (error,) = run(unlike_ranks([TRAINER, *short], [other, *short]), tmp_path, 2).errors
    assert re.search(f"'version {newer} .* where rank 0 has 'version {version} ", error)


def test_replicas_that_drift_apart_are_not_saved(cluster, demo_data, tmp_path):
    command = [TRAINER, *flags(demo_data, "--epochs", 2)]
    (error,) = run([*TWO_NODES_WITH_A_FAULTY_LINK, *command], tmp_path, 1).errors
    assert "weights have drifted apart" in error
    assert not snapshot(tmp_path)
