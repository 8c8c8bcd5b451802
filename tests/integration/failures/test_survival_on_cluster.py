"""Jobs that lose a rank, start unevenly, run out of time or find unlike data, under a real SLURM."""

import re
import shutil
import signal

import pytest
from harness import ROOT, TRAINER, finish, record, run
from survival import FOREVER, flags, newest_state, rank_pids, running, signal_rank, wait_for_training

SRUN = ["srun", "--mpi=pmix", "-c1", "--time=3"]
HERE = ["--checkpoint-format", "checkpoint-{epoch}.safetensors"]


@pytest.fixture(scope="module", autouse=True)
def job_near_its_end(cluster, demo_data, tmp_path_factory):
    """No limit is shorter than a minute, so this job sleeps through most of one while the others run."""
    folder = tmp_path_factory.mktemp("ending")
    late = ["sh", "-c", 'sleep 50; exec "$@"', "sh", TRAINER, *flags(demo_data, *FOREVER, *HERE)]
    with running([*SRUN, "--time=1", "-N1", "-n2", *late], folder) as process:
        yield process, folder


def test_a_killed_rank_ends_the_job(demo_data, tmp_path):
    command = [*SRUN, "-N2", "-n2", TRAINER, *flags(demo_data, *FOREVER, *HERE, "--stall-timeout", 5)]
    with running(command, tmp_path) as process:
        wait_for_training(tmp_path)
        signal_rank(tmp_path, 1, signal.SIGKILL)
        result = finish(process, None, timeout=90)
        assert not rank_pids(tmp_path)
    assert result.code not in (0, 75)
    assert re.search(r"nid\d: task 1: Killed", result.err), result


def test_a_stopped_rank_ends_the_job_and_is_named(demo_data, tmp_path):
    command = [*SRUN, "-N3", "-n3", TRAINER, *flags(demo_data, *FOREVER, *HERE, "--stall-timeout", 3)]
    with running(command, tmp_path) as process:
        host = next(line.split()[2] for line in process.stdout if line.split()[:2] == ["1", "0"])
        wait_for_training(tmp_path)
        signal_rank(tmp_path, 1, signal.SIGSTOP)
        result = finish(process, None, timeout=90)
        assert not rank_pids(tmp_path)
    assert result.code not in (0, 75)
    (error,) = result.errors
    assert re.search(rf"rank 1 on {host} does not answer.* waited for it in \w", error)


@pytest.mark.parametrize("late_rank", [0, 1])
def test_a_rank_that_is_late_in_starting_mpi_gets_no_message_too_early(demo_data, tmp_path, late_rank):
    delay = f'if [ "$SLURM_PROCID" = {late_rank} ]; then export LD_PRELOAD="$0"; fi; exec "$@"'
    with_delay = ["sh", "-c", delay, ROOT / "build/tests/libslow_fence.so"]
    result = run([*SRUN, "-N2", "-n2", *with_delay, TRAINER, *flags(demo_data, "--epochs", 1)], tmp_path)
    assert "LD_PRELOAD" not in result.err
    assert record(tmp_path)["layout"]["nodes"] == 2


def test_nodes_with_other_images_at_one_path_are_refused(demo_data, tmp_path):
    for rank in "01":
        shutil.copytree(demo_data / "train", tmp_path / rank / "train")
    first, *_, last = sorted((tmp_path / "1").rglob("*.JPEG"))
    shutil.copy(first, last)
    in_own_folder = ["sh", "-c", 'cd "$SLURM_PROCID" && exec "$@"', "sh"]
    command = [TRAINER, *flags(demo_data, "--epochs", 1, "--train-dir", "/proc/self/cwd/train")]
    (error,) = run([*SRUN, "-N2", "-n2", *in_own_folder, *command], tmp_path, 2).errors
    assert re.search(r"on nid\d or holds other images", error)


def test_the_jobs_memory_is_the_limit(demo_data, tmp_path):
    command = [*SRUN, TRAINER, *flags(demo_data, "--model", "resnet50", "--epochs", 1)]
    (error,) = run(["salloc", "-n1", "--time=3", "--mem=400", *command], tmp_path, 2).errors
    assert re.search(r"the SLURM job \(--mem\) for 1 rank\(s\) on nid\d is 400 MB", error)


def test_the_jobs_end_is_the_time_limit(job_near_its_end):
    process, folder = job_near_its_end
    assert "the time limit is near" in finish(process, 75).out
    assert newest_state(folder)["steps"] > 0
