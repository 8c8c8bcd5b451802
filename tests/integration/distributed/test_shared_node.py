"""The ranks of a node sum and update in shared memory, and get what separate ranks would."""

import os
import signal
from pathlib import Path

import pytest
from exchange import bench, distance, flags_id, train, train_flags
from harness import TRAINER, finish, mpirun, run, start, wait_until
from survival import results

APART = ["--allreduce-algorithm", "library"]
# Its filters have many chunks, so each has several owners.
WIDE = ["--model", "resnet18", "--batch-size", 32, "--fusion-threshold-mb", 4]


@pytest.mark.parametrize(
    "optimizer",
    [
        ["--ema", 0.5],
        ["--optimizer", "lars"],
        ["--optimizer", "adamw", "--lr", 0.001],
        ["--optimizer", "muon", "--lr", 0.01],
    ],
    ids=flags_id,
)
def test_two_ranks_get_the_bits_of_separate_updates(demo_data, tmp_path, optimizer):
    # A sum of two terms has no order.
    for name, more in ("shared", []), ("apart", APART):
        train(demo_data, tmp_path / name, *WIDE, "--val-dir", demo_data / "val", *optimizer, *more)
    assert results(tmp_path / "shared") == results(tmp_path / "apart")


def test_eight_ranks_clip_by_the_norm_of_all_their_parts_and_repeat(demo_data, tmp_path):
    flags = ["--batch-size", 16, "--clip-grad-norm", 0.01, "--wd", 0]
    for name, more in ("shared", []), ("again", []), ("apart", APART):
        train(demo_data, tmp_path / name, *flags, *more, ranks=8)
    assert results(tmp_path / "shared") == results(tmp_path / "again")
    assert distance(tmp_path / "shared", tmp_path / "apart") < 1e-5


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [([], 1e-5), (["--fp16-allreduce"], 2e-3), (["--optimizer", "lars", "--clip-grad-norm", 0.01], 1e-5)],
    ids=flags_id,
)
def test_nodes_exchange_only_what_each_rank_owns(cluster, demo_data, tmp_path, flags, tolerance):
    srun = [
        "srun",
        "--mpi=pmix",
        "-N2",
        "--ntasks-per-node=2",
        TRAINER,
        "--checkpoint-format",
        "checkpoint-{epoch}",
    ]
    exact = [] if flags == ["--fp16-allreduce"] else flags
    run([*srun, *train_flags(demo_data, *WIDE, *flags)], tmp_path / "shared")
    run([*srun, *train_flags(demo_data, *WIDE, *exact, *APART)], tmp_path / "apart")
    assert distance(tmp_path / "shared", tmp_path / "apart") <= tolerance


def test_ranks_that_may_not_map_each_others_gradients_sum_through_mpi(demo_data, tmp_path):
    limited = ["sh", "-c", 'ulimit -v 8000000 && exec "$@"', "sh", TRAINER]
    run([*mpirun(2), *limited, *train_flags(demo_data)], tmp_path / "limited")
    train(demo_data, tmp_path / "shared")
    assert results(tmp_path / "limited") == results(tmp_path / "shared")


def test_the_memory_is_private_to_the_user_and_goes_with_killed_ranks(tmp_path):
    def segments():
        header, *rows = (line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines())
        return [dict(zip(header, row, strict=True)) for row in rows]

    def find_own():
        for segment in segments():
            if segment["nattch"] == "3" and os.path.realpath(f"/proc/{segment['cpid']}/cwd") == str(tmp_path):
                return segment
        return None

    job = start([*mpirun(3), TRAINER, *bench(10**6, "--no-cuda")], tmp_path)
    try:
        own = wait_until(find_own)
        os.kill(int(own["cpid"]), signal.SIGKILL)
    finally:
        finish(job, expect=None, timeout=60)
    assert own["perms"].endswith("600")
    wait_until(lambda: own["shmid"] not in [segment["shmid"] for segment in segments()])
