"""A run never passes off another's result as its own, whether that one is finished or still alive."""

import contextlib
import json
import os
import shutil
import signal
import threading
import time

import pytest
from harness import finish, record, trainer
from survival import FOREVER, rank_pids, snapshot, train, training, wait_for_training, weights

TWO = ["--epochs", 2]


@pytest.fixture(scope="module")
def finished(demo_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(demo_data, folder, *TWO)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def refusal(data, folder, *more, **options):
    before = snapshot(folder), weights(folder)
    (error,) = train(data, folder, *more, expect=2, **options).errors
    assert (snapshot(folder), weights(folder)) == before
    return error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--lr", 0.3], "--lr was not given, and is now 0.3"),
        (["--seed", 1, "--dry-run"], "--seed was 42, and is now 1"),
        (
            ["--image-size", 48, "--augment", "none"],
            "--image-size was 32, and is now 48; --augment was standard, and is now none",
        ),
        (["--zero-init-residual"], "were random, and are now random, with --zero-init-residual"),
        (["--init-weights", "checkpoint-1.safetensors"], "were random, and are now a file with"),
    ],
)
def test_other_settings_are_another_run(demo_data, folder, flags, words):
    for more in (TWO, ["--epochs", 3], [*TWO, "--allow-changes"]):
        error = refusal(demo_data, folder, *more, *flags)
        assert words in error and "its own --checkpoint-format" in error and "--allow-changes" in error


def test_allowed_changes_are_recorded_and_old_scores_do_not_compete(demo_data, folder):
    flags = ["--epochs", 3, "--lr", 1e-9, "--save-best", "best", "--record", "r.json"]
    train(demo_data, folder, *flags, "--allow-changes")
    written = json.loads((folder / "r.json").read_text())
    assert [(change["name"], change["now"]) for change in written["changes"]] == [("--lr", "1e-09")]
    assert [epoch.get("before_changes") for epoch in written["epochs"]] == [True, True, None]
    assert written["best"]["epoch"] == 3
    assert "Best epoch: 3" in train(demo_data, folder, *flags).out


def test_other_validation_images_are_another_run(demo_data, folder):
    data = shutil.copytree(demo_data, folder / "data")
    image = data / "val/images/val_0.JPEG"
    image.write_bytes(image.read_bytes() + b"\0")
    assert "the checksum of the validation set's images was" in refusal(data, folder, "--epochs", 3)


def test_a_file_past_the_sample_is_noticed(demo_data, tmp_path):
    data = shutil.copytree(demo_data, tmp_path / "data")
    images = sorted((data / "train").rglob("*.JPEG"))
    for image in images[:-1]:
        os.truncate(image, (80 << 20) // len(images))
    train(data, tmp_path, "--epochs", 1)
    found = set()
    for image in images[:12]:
        sound = image.read_bytes()
        image.write_bytes(sound[:-1] + b"x")
        found.add(refusal(data, tmp_path, *TWO).split(": ")[3].split(" was ")[0])
        image.write_bytes(sound)
    assert "the checksum of all training images" in found


def test_runs_do_not_share_a_folder_of_events(demo_data, tmp_path):
    for name, epochs in ("a", 1), ("b", 1), ("a", 2), ("b", 2):
        train(
            demo_data,
            tmp_path,
            "--log-dir",
            "logs",
            "--checkpoint-format",
            name + "{epoch}",
            "--epochs",
            epochs,
        )
    (second,) = tmp_path.glob("logs/run-*")
    for events in (tmp_path / "logs", second):
        one, other = events.glob("events.*")
        assert one.suffix == other.suffix and (one.suffix == "." + second.name) == (events == second)


def test_first_weights_go_by_their_content(demo_data, finished, tmp_path):
    def tune(name, **options):
        return train(demo_data, tmp_path, "--epochs", 1, "--init-weights", name, **options)

    shutil.copy(finished / "weights.safetensors", tmp_path / "first")
    tune("first")
    (tmp_path / "first").rename(tmp_path / "renamed")
    assert "already finished" in tune("renamed").out and "already finished" in tune("first").out
    shutil.copy(finished / "checkpoint-1.safetensors", tmp_path / "first")
    assert "the first weights were" in tune("first", expect=2).errors[0]


def test_a_replaced_image_is_other_data(demo_data, folder):
    data = shutil.copytree(demo_data, folder / "data")
    trainer(["pack", data / "train", "same.pack"], folder)
    for same in (data / "train", "same.pack"):
        assert "already finished" in train(data, folder, *TWO, "--train-dir", same).out
    shutil.copy(data / "val/images/val_0.JPEG", max((data / "train").rglob("*.JPEG")))
    assert "the checksum of the training set's images was" in refusal(data, folder, *TWO)


def test_fewer_epochs_do_not_retrain_over_a_longer_run(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 4, "--keep-checkpoints", 1)
    assert "checkpoint-4.safetensors is already past --epochs 2" in refusal(demo_data, tmp_path, *TWO)
    assert "already past" in refusal(demo_data, tmp_path, *TWO, "--model", "tiny-basic")


def test_an_older_runs_later_checkpoint_does_not_stop_an_unfinished_run(demo_data, finished, tmp_path):
    train(demo_data, tmp_path, *TWO, "--time-limit", "0.01s", expect=75)
    shutil.copy(finished / "checkpoint-2.safetensors", tmp_path / "checkpoint-9.safetensors")
    assert "Resuming from ./checkpoint-midway-a" in train(demo_data, tmp_path, *TWO).out


def test_fewer_epochs_take_their_own_checkpoint_and_say_so(demo_data, finished, folder):
    train(demo_data, folder, "--epochs", 3)
    assert "there is a later checkpoint" in train(demo_data, folder, *TWO).err
    assert weights(folder) == weights(finished)


def test_resuming_opens_only_the_newest_checkpoint(demo_data, folder):
    (folder / "checkpoint-1.safetensors").unlink()
    os.mkfifo(folder / "checkpoint-1.safetensors")  # Opening this would be an error.
    assert "Resuming from ./checkpoint-2" in train(demo_data, folder, "--epochs", 3).out


@pytest.mark.parametrize("left", ["running", "failed", "completed", "nothing"])
def test_a_finished_run_ends_with_one_completed_record(demo_data, finished, folder, left):
    (path,) = (folder / "results").iterdir()
    whole = record(finished)
    if left == "nothing":
        path.unlink()
    elif left != "completed":
        path.write_text(json.dumps(whole | {"status": left, "epochs": whole["epochs"][:1]}))
    for _ in range(2):
        train(demo_data, folder, *TWO)
    assert (record(folder)["status"], record(folder)["epochs"]) == ("completed", whole["epochs"])
    assert record(folder).get("throughput") == (None if left == "nothing" else whole["throughput"])


def lock_in(folder):
    (lock,) = folder.glob(".trainer-*.lock")
    return lock


def test_a_second_live_run_is_refused_and_a_dead_one_is_not_in_the_way(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER) as first:
        wait_for_training(tmp_path)
        spelt_otherwise = ["--checkpoint-format", tmp_path / "checkpoint-{epoch:d}.safetensors"]
        (error,) = train(
            demo_data, tmp_path / "elsewhere", *FOREVER, *spelt_otherwise, ranks=2, expect=2
        ).errors
        assert f"another run, process {first.pid} on" in error
        other = ["--epochs", 1, "--checkpoint-format", "other-{epoch}"]
        assert "its own --save-weights" in train(demo_data, tmp_path, *other, expect=2).errors[0]
        train(demo_data, tmp_path, *other, "--save-weights", "other")
        assert first.poll() is None
        first.kill()  # It stays a zombie, since nothing waits for it yet.
        result = train(demo_data, tmp_path, *FOREVER, "--time-limit", "0.01s", expect=75)
    assert "Resuming from" in result.out and "Waiting" not in result.out
    assert not list(tmp_path.glob(".trainer-*"))


@contextlib.contextmanager
def beating(lock, owner):
    """Stands in for a run on a node that shares nothing with this one but the folder."""
    stop = threading.Event()

    def beat():
        with open(lock, "w") as file:
            while not stop.wait(0.1):
                file.seek(0)
                file.write(f"{owner}\n{time.time()}\n")
                file.flush()

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        time.sleep(0.2)
        yield
    finally:
        stop.set()
        thread.join()


def test_a_run_on_another_node_counts_while_its_lock_changes(demo_data, tmp_path):
    with training(demo_data, tmp_path, *FOREVER, "--save-weights", "") as suspended:
        wait_for_training(tmp_path)
        os.kill(rank_pids(tmp_path)[0], signal.SIGSTOP)
        lock = lock_in(tmp_path)
        lock.unlink()
        with beating(lock, "nid0007 1 1 another-boot"):
            assert "process 1 on nid0007" in train(demo_data, tmp_path, *FOREVER, expect=2).errors[0]
            suspended.send_signal(signal.SIGCONT)
            assert "another run has taken over" in finish(suspended, 1).errors[0]
    result = train(demo_data, tmp_path, *FOREVER, "--time-limit", "0.01s", expect=75)
    assert "Waiting 15 s" in result.out and "Resuming from" in result.out
