"""What a run learns, prints and leaves behind."""

import os
import pty
import re
import subprocess

import pytest
from harness import TINY, TRAINER, environment, mpirun, record, run, splits, trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

QUICK_BENCH = ["bench", *TINY, "--num-warmup-batches", 1, "--num-batches-per-iter", 2, "--num-iters", 3]
TOTAL = r"^Total img/sec on (\d+) CPU\(s\): (\d+\.\d) \+-\d+\.\d$"


def test_resnet50_learns(demo_data, tmp_path):
    flags = ["--image-size", 32, "--batch-size", 32, "--base-lr", 0.002, "--epochs", 12, "--warmup-epochs", 0]
    trainer([*splits(demo_data), "--no-cuda", *flags, "--keep-checkpoints", 1], tmp_path)
    epochs = record(tmp_path)["epochs"]
    assert max(epoch["val_top1"] for epoch in epochs) >= 0.6  # Chance is 0.25.


def test_output_and_record_of_training(demo_data, tmp_path):
    result = trainer(["train", *splits(demo_data), *TINY, "--epochs=2", "--base_lr=0.01"], tmp_path, ranks=2)
    written = record(tmp_path)
    assert (written["schema"], written["command"], written["status"]) == (1, "train", "completed")
    assert written["config"].items() >= {"batch_size": 8, "global_batch_size": 16, "base_lr": 0.01}.items()
    assert written["data"] == {"train_images": 128, "val_images": 32, "classes": 4, "skipped_images": 0}
    assert [epoch["learning_rate"] for epoch in written["epochs"]] == pytest.approx([0.012, 0.014])
    assert written["provenance"]["libraries"].keys() >= {"onednn", "mpi", "pmix", "libtiff"}
    assert written["peak_rss_mb"] > 10

    throughput = written["throughput"]
    mean_step = throughput["step_seconds"]["mean"]
    assert throughput["timed_steps"] == 2 * 8 - 1
    assert throughput["images_per_second"] == pytest.approx(16 / mean_step)
    assert all(seconds > 0 for seconds in written["phase_seconds"].values())

    (seconds,) = re.findall(r"^Epoch_time: +(\d+\.\d+)$", result.out, re.M)
    assert float(seconds) == pytest.approx(sum(epoch["seconds"] for epoch in written["epochs"]), abs=1e-3)
    assert re.findall(TOTAL, result.out, re.M) == [("2", f"{throughput['images_per_second']:.1f}")]
    assert "\033" not in result.out


@pytest.mark.parametrize("real", [False, True])
def test_bench(demo_data, tmp_path, real):
    data = ["--train-dir", demo_data / "train"] if real else []
    result = trainer([*QUICK_BENCH, *data, "--global-batch-size", 64], tmp_path, ranks=2)
    written = record(tmp_path)
    assert (written["command"], written["status"]) == ("bench", "completed")
    assert written["throughput"]["timed_steps"] == 6
    assert written["config"].items() >= {"batch_size": 32, "scaling": "strong"}.items()
    assert written["config"]["num_classes"] == (4 if real else 200)
    assert re.match(TOTAL, result.out.splitlines()[-1])
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_a_later_flag_overrides_an_earlier_one(tmp_path):
    trainer(
        [*QUICK_BENCH, "--backend", "cuda", "--no_cuda", "--global-batch-size=64", "--batch_size", 4],
        tmp_path,
    )
    assert (
        record(tmp_path)["config"].items() >= {"batch_size": 4, "scaling": "weak", "backend": "cpu"}.items()
    )


def test_an_empty_value_does_not_swallow_the_next_flag(demo_data, tmp_path):
    trainer([*splits(demo_data), *TINY, "--log-dir=", "--epochs", 1], tmp_path)
    assert record(tmp_path)["config"].items() >= {"log_dir": "", "epochs": 1}.items()
    assert not (tmp_path / "logs").exists()


def test_where_records_go(tmp_path):
    for _ in range(2):
        trainer(QUICK_BENCH, tmp_path, env={"TRAINER_RESULTS_DIR": "from/environment"})
    assert len(list((tmp_path / "from/environment").iterdir())) == 2
    trainer([*QUICK_BENCH, "--record", "exact/path.json"], tmp_path)
    assert [path.name for path in (tmp_path / "exact").iterdir()] == ["path.json"]


def test_bound_threads_still_see_all_of_their_cores(tmp_path):
    flags = [word for word in QUICK_BENCH if word not in ("--threads", "1")]
    result = trainer(flags, tmp_path, env={"OMP_PROC_BIND": "close", "OMP_NUM_THREADS": 999})
    assert record(tmp_path)["layout"]["threads_per_rank"] == len(os.sched_getaffinity(0))
    assert "OMP_NUM_THREADS asks for 999" in result.err


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_terminal_gets_a_bar(demo_data, tmp_path, ranks):
    screen, terminal = pty.openpty()
    command = [str(word) for word in [*mpirun(ranks), TRAINER, *splits(demo_data), *TINY, "--epochs", 1]]
    env = environment({"TERM": "xterm"})
    subprocess.run(
        command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, stdout=terminal, timeout=120, check=True
    )
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"\r\033\[KEpoch 1/1 \[#*\.+\] 1/\d+ +[\d.]+ img/s +loss [\d.]+ +\d+:\d\d left", shown)


def test_tensorboard_reads_the_log_across_a_resume(demo_data, tmp_path):
    for epochs in (2, 3):
        flags = ["--epochs", epochs, "--log-dir", "log.1", "--results-dir", f"{epochs}/results"]
        trainer([*splits(demo_data), *TINY, *flags], tmp_path)
    log = EventAccumulator(str(tmp_path / "log.1")).Reload()
    fields = {
        "train/loss": "train_loss",
        "train/accuracy": "train_top1",
        "train/learning_rate": "learning_rate",
    }
    for tag, field in (fields | {"val/loss": "val_loss", "val/accuracy": "val_top1"}).items():
        assert [event.step for event in log.Scalars(tag)] == [0, 1, 2]
        expected = [epoch[field] for epoch in record(tmp_path / "3")["epochs"]]
        assert [event.value for event in log.Scalars(tag)] == pytest.approx(expected)
    speeds = [128 / epoch["seconds"] for epoch in record(tmp_path / "3")["epochs"]]
    assert [event.value for event in log.Scalars("train/images_per_second")] == pytest.approx(speeds)


def test_tensorboard_shows_an_epoch_that_was_done_again_once(demo_data, tmp_path):
    flags = [*splits(demo_data), *TINY, "--epochs", 2]
    trainer(flags, tmp_path)
    (tmp_path / "checkpoint-2.safetensors").unlink()
    trainer([*flags, "--base-lr", 0.5e-2, "--allow-changes"], tmp_path)
    events = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("train/learning_rate")
    assert [event.value for event in events] == pytest.approx([0.0125, 0.005])


def test_help_is_printed_once_with_defaults(tmp_path):
    shown = run([*mpirun(2), TRAINER, "--help"], tmp_path).out
    assert shown.count("Usage: trainer") == 1
    assert re.search(r"--base-lr[^\[]*\[0.0125\]", shown)


@pytest.mark.parametrize("command", ["train", "bench", "eval"])
def test_help_is_grouped_and_has_an_example(tmp_path, command):
    shown = run([TRAINER, command, "--help"], tmp_path).out
    assert set(re.findall(r"^(\w+):$", shown, re.M)) >= {"Data", "Device", "Output"}
    assert re.search(r"^Examples?:\n +.*trainer ", shown, re.M)
