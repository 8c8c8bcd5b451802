"""Signals, time limits and kills: a run that is resumed ends as an undisturbed one does."""

import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import TRAINER, finish, record, run, wait_until
from jobs import needs, quoted
from survival import (
    EVERY_STEP,
    FOREVER,
    flags,
    large_split,
    newest_state,
    rank_pids,
    results,
    running,
    signal_rank,
    spoil,
    train,
    training,
    wait_for_training,
    weights,
)


def assert_ends_as_if_undisturbed(data, folder, ranks):
    epochs = ["--epochs", len(newest_state(folder)["epochs"]) + 2]
    assert "Resuming from" in train(data, folder, *epochs, ranks=ranks).out
    train(data, folder / "undisturbed", *epochs, ranks=ranks)
    assert results(folder) == results(folder / "undisturbed")


@pytest.mark.parametrize(
    ("ranks", "target", "number"),
    [(1, 0, signal.SIGINT), (2, 0, signal.SIGUSR1), (3, 2, signal.SIGTERM)],
)
def test_a_signal_to_one_rank_stops_all(demo_data, tmp_path, ranks, target, number):
    with training(demo_data, tmp_path, *FOREVER, ranks=ranks) as process:
        wait_for_training(tmp_path)
        signal_rank(tmp_path, target, number)
        result = finish(process, 75)
    assert result.out.count("Stopped early") == 1
    assert f"--checkpoint-format '{tmp_path}/checkpoint-{{epoch}}.safetensors'" in result.out
    assert record(tmp_path)["status"] == "interrupted"
    assert_ends_as_if_undisturbed(demo_data, tmp_path, ranks)


def catches_sigterm(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["SigCgt"], 16) >> (signal.SIGTERM - 1) & 1


def test_signals_from_start_up_to_exit(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER, ranks=2) as process:
        pid = wait_until(lambda: rank_pids(tmp_path).get(1))
        while not catches_sigterm(pid):
            time.sleep(0.001)
        with contextlib.suppress(ProcessLookupError):
            while process.poll() is None:
                os.kill(pid, signal.SIGUSR1)
                time.sleep(0.001)
        finish(process, 75)
    assert_ends_as_if_undisturbed(demo_data, tmp_path, 2)


@pytest.mark.exclusive
def test_a_signal_to_one_rank_ends_the_others_validation_too(demo_data, tmp_path):
    # Rank 1 fails if it gets to the end of its share.
    spoil(large_split(demo_data, tmp_path / "val", 20_000))
    slow = ["--val-dir", tmp_path / "val", "--val-batch-size", 1, "--batch-size", 64]
    with training(demo_data, tmp_path, *slow, ranks=2) as process:
        next(line for line in process.stdout if "global batch" in line)
        time.sleep(0.3)
        signal_rank(tmp_path, 0, signal.SIGUSR1)
        finish(process, 75)
    assert (newest_state(tmp_path)["position"], newest_state(tmp_path)["epochs"]) == (128, [])

    for folder in (tmp_path, tmp_path / "undisturbed"):
        train(demo_data, folder, "--epochs", 2, "--batch-size", 64, "--allow-changes", ranks=2)
    assert results(tmp_path) == results(tmp_path / "undisturbed")


def test_a_signal_while_staging_leaves_no_half_copy(demo_data, tmp_path):
    large_split(demo_data, tmp_path / "train", 20_000)
    staged = ["--train-dir", tmp_path / "train", "--node_local_storage", "--root-dir", "local"]
    with training(demo_data, tmp_path, *staged) as process:
        while not catches_sigterm(process.pid):
            time.sleep(0.001)
        process.terminate()
        assert "being staged" in finish(process, 75).err
    assert not list(tmp_path.glob("local/*partial*"))


def test_the_time_limit(demo_data, tmp_path):
    result = train(demo_data, tmp_path, *FOREVER, "--time-limit", "2s", ranks=2, expect=75)
    assert "the time limit is near" in result.out
    assert_ends_as_if_undisturbed(demo_data, tmp_path, 2)


def test_jobs_that_are_too_short_for_anything_still_get_there(demo_data, tmp_path):
    short = ["--epochs", 2, "--batch-size", 32, "--val-batch-size", 2]
    codes = [train(demo_data, tmp_path, *short, "--time-limit", "0.01s", expect=None).code for _ in range(9)]
    assert codes == [75] * 8 + [0]
    train(demo_data, tmp_path / "undisturbed", *short)
    assert results(tmp_path) == results(tmp_path / "undisturbed")


def test_a_task_of_a_job_array_goes_by_its_own_end(demo_data, tmp_path):
    squeue = tmp_path / "squeue"
    squeue.write_text("#!/bin/sh\nprintf '71 9:00:00\\n7 0:01\\n72 9:00:00\\n'\n")
    squeue.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": 7}
    train(demo_data, tmp_path, "--epochs", 2, env=env, expect=75)
    assert newest_state(tmp_path / "checkpoints" / "7")["steps"] == 1


def test_without_squeue_the_end_comes_from_the_environment(demo_data, tmp_path):
    env = {"PATH": tmp_path, "SLURM_JOB_ID": 7, "SLURM_JOB_END_TIME": int(time.time()) + 3}
    assert "time limit" in train(demo_data, tmp_path, *FOREVER, env=env, expect=75).out


def test_checkpoints_are_written_within_an_epoch(demo_data, tmp_path):
    large_split(demo_data, tmp_path / "train", 20_000)
    often = ["--train-dir", tmp_path / "train", "--checkpoint-minutes", 0.002]
    with training(demo_data, tmp_path, *often):
        wait_until((tmp_path / "checkpoint-midway-b.safetensors").exists)
    saved = newest_state(tmp_path)
    assert saved["epochs"] == []
    assert saved["position"] == 8 * saved["steps"] > 0


def wait_for_a_random_moment(process, rng):
    """Waits into start-up or a few epochs. Following the output makes that independent of the speed."""
    if rng.random() < 0.8:
        marks = (line for line in process.stdout if "global batch" in line or line.startswith("Epoch "))
        for _ in range(rng.randint(1, 3)):
            next(marks, None)
    time.sleep(rng.uniform(0, 0.05))


@pytest.mark.parametrize(("ranks", "wanted"), [(1, 50), (2, 6)])
def test_soak_of_kills(demo_data, tmp_path, ranks, wanted):
    """With a checkpoint after every step that allows one, many kills land in a write."""
    options = ["--epochs", 8, "--keep-checkpoints", 2, *EVERY_STEP]
    train(demo_data, tmp_path / "undisturbed", *options, ranks=ranks)
    rng = random.Random(ranks)
    kills = runs = 0
    places = set()

    def needs_more_kills():
        # An epoch takes about as long as a write, so most kills find the checkpoint of an epoch's end.
        assert kills < wanted + 100, "no kill came within an epoch"
        return kills < wanted or len(places) <= 1

    while needs_more_kills():
        runs += 1
        folder = tmp_path / str(runs)
        steps = 0
        while needs_more_kills() and not (folder / "weights.safetensors").exists():
            with training(demo_data, folder, *options, ranks=ranks) as process:
                wait_for_a_random_moment(process, rng)
                pids = sorted(rank_pids(folder).values())
                with contextlib.suppress(ProcessLookupError):
                    if pids:
                        os.kill(rng.choice(pids), signal.SIGKILL)
                result = finish(process, None)
            assert result.code in (0, -signal.SIGKILL, 128 + signal.SIGKILL), result
            kills += result.code != 0
            assert "damaged" not in result.err
            saved = newest_state(folder) or {"steps": 0, "position": 0}
            assert saved["steps"] >= steps
            steps = saved["steps"]
            places.add(saved["position"])
        result = train(demo_data, folder, *options, ranks=ranks)
        assert ("Resuming" in result.out or "already finished" in result.out) == (steps > 0)
        assert results(folder) == results(tmp_path / "undisturbed")


def test_a_record_that_cannot_be_written_does_not_keep_a_job_from_requeueing(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER) as process:
        wait_for_training(tmp_path)
        process.send_signal(signal.SIGSTOP)
        (tmp_path / "results").rename(tmp_path / "gone")
        (tmp_path / "results").touch()
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert "warning: cannot write results/" in finish(process, 75).err


def test_the_weights_are_saved_by_the_next_run_if_the_last_was_killed_before_that(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 1)
    expected = weights(tmp_path)
    (tmp_path / "weights.safetensors").unlink()
    train(demo_data, tmp_path, "--epochs", 1)
    assert weights(tmp_path) == expected


def test_a_signal_while_the_libraries_start_is_kept_for_later(demo_data, tmp_path):
    # A preloaded library's constructor runs among those of the others, before main().
    source = "#include <csignal>\n[[gnu::constructor]] static void early() { std::raise(SIGUSR1); }"
    (tmp_path / "early.cpp").write_text(source)
    run([needs("/usr/bin/g++"), "-shared", "-fPIC", "early.cpp", "-o", "early.so"], tmp_path)
    train(demo_data, tmp_path, *FOREVER, env={"LD_PRELOAD": tmp_path / "early.so"}, expect=75)
    assert newest_state(tmp_path)["steps"] == 1


@pytest.mark.parametrize("streams", ["2>&1 | true", "<&- >&- 2>&-"])
def test_a_broken_pipe_or_closed_streams_change_no_file(demo_data, tmp_path, streams):
    command = quoted(TRAINER, *flags(demo_data, "--epochs", 2, *EVERY_STEP))
    run(["bash", "-o", "pipefail", "-c", f"{command} {streams}"], tmp_path)
    train(demo_data, tmp_path / "undisturbed", "--epochs", 2)
    assert results(tmp_path) == results(tmp_path / "undisturbed")
    assert record(tmp_path)["status"] == "completed"


def test_a_hang_up_saves_unless_under_nohup(demo_data, tmp_path, request):
    # The tests may run under nohup themselves. A child inherits an ignored signal, but not a handler.
    previous = signal.signal(signal.SIGHUP, lambda *_: None)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous))
    with running(["nohup", TRAINER, *flags(demo_data, *FOREVER)], tmp_path) as process:
        wait_for_training(tmp_path)
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
    with training(demo_data, tmp_path / "plain", *FOREVER) as process:
        wait_for_training(tmp_path / "plain")
        process.send_signal(signal.SIGHUP)
        finish(process, 75)


def test_mpirun_passes_on_sigusr1(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER, ranks=2) as process:
        wait_for_training(tmp_path)
        process.send_signal(signal.SIGUSR1)
        assert "Stopped early" in finish(process, 75).out
