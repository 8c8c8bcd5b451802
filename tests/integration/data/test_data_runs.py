"""Folders, packs, staging and bad images, through the trainer itself."""

import os
import pty
import shutil
import signal
import subprocess

import pytest
from harness import ROOT, TINY, TRAINER, environment, finish, record, splits, start, trainer, wait_until

TRAIN = [*TINY, "--epochs", 2, "--save-weights", "weights.safetensors"]
PACKS = ["--train-dir", "../train.pack", "--val-dir", "../val.pack"]


def outcome(folder):
    epochs = [(epoch["val_images"], epoch["val_loss"]) for epoch in record(folder)["epochs"]]
    return epochs, (folder / "weights.safetensors").read_bytes()


def train(folder, flags, ranks=1):
    trainer([*TRAIN, *flags], folder, ranks)
    return outcome(folder)


@pytest.fixture
def damaged(demo_data, tmp_path):
    """Copies the demo set, with half a JPEG in training and an empty file in validation."""
    data = shutil.copytree(demo_data, tmp_path / "damaged")
    os.truncate(data / "train/n00000002/images/n00000002_7.JPEG", 900)
    os.truncate(data / "val/images/val_3.JPEG", 0)
    return data


def test_packs_staging_and_loader_threads_change_no_bit(demo_data, tmp_path):
    assert "Packed 128 images of 4" in trainer(["pack", demo_data / "train", "train.pack"], tmp_path).out
    trainer(["pack", demo_data / "val", "val.pack"], tmp_path)
    staging = ["--node_local_storage", "--root-dir", tmp_path / "node"]
    expected = train(tmp_path / "folders", splits(demo_data), ranks=2)
    assert train(tmp_path / "packs", [*PACKS, "--num_workers", 0], ranks=2) == expected
    assert train(tmp_path / "staged", [*PACKS, *staging], ranks=2) == expected


def test_two_jobs_stage_at_once(demo_data, tmp_path):
    command = [TRAINER, *TRAIN, *splits(demo_data), "--node_local_storage", "--root-dir", tmp_path / "node"]
    for job in [start(command, tmp_path / name) for name in "ab"]:
        finish(job)
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b") == train(tmp_path / "plain", splits(demo_data))
    assert sorted(path.suffix for path in (tmp_path / "node").iterdir()) == [".lock"] * 2 + [".pack"] * 2


def test_a_bad_image_ends_all_ranks_with_one_message(damaged, tmp_path):
    result = trainer([*TRAIN, *splits(damaged)], tmp_path, ranks=2, expect=2)
    (error,) = result.errors
    assert "n00000002_7.JPEG is cut short" in error


def test_skipped_images_are_named_and_counted(damaged, tmp_path):
    result = trainer([*TRAIN, *splits(damaged), "--skip-bad-images"], tmp_path, ranks=2)
    assert "n00000002_7.JPEG is cut short" in result.err
    assert "val_3.JPEG is empty" in result.err
    assert record(tmp_path)["data"]["skipped_images"] == 2 * 2
    assert [epoch["val_images"] for epoch in record(tmp_path)["epochs"]] == [31, 31]


def test_pack_refuses_bad_images_or_leaves_them_out(damaged, tmp_path):
    command = ["pack", damaged / "val", "val.pack"]
    assert "val_3.JPEG is empty" in trainer(command, tmp_path / "out", expect=2).errors[0]
    assert os.listdir(tmp_path / "out") == []
    assert "Packed 31 images" in trainer([*command, "--skip-bad-images"], tmp_path / "out").out


def test_pack_replaces_only_packs(demo_data, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "is not a pack" in trainer(["pack", demo_data / "val", "thesis.tex"], tmp_path, expect=2).err
    assert (tmp_path / "thesis.tex").read_text() == "mine"
    for split in ("train", "val"):
        trainer(["pack", demo_data / split, "p"], tmp_path)
    assert len(trainer(["pack", demo_data / "val", "p"], tmp_path, ranks=2, expect=2).errors) == 1


def test_pack_shows_a_bar_on_a_terminal(demo_data, tmp_path):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [TRAINER, "pack", demo_data / "val", tmp_path / "p"]
        subprocess.run(command, stdout=terminal, env=environment({"TERM": "xterm"}), check=True, timeout=60)
        assert b"Packing [" in screen.read(4096)


def test_a_cancelled_pack_leaves_nothing(demo_data, tmp_path):
    (tmp_path / "many/a").mkdir(parents=True)
    for number in range(20_000):
        os.link(demo_data / "val/images/val_0.JPEG", tmp_path / f"many/a/{number}.JPEG")
    job = start([TRAINER, "pack", tmp_path / "many", "p"], tmp_path / "out")
    wait_until(lambda: os.listdir(tmp_path / "out"))
    job.send_signal(signal.SIGTERM)
    finish(job, expect=1)
    assert os.listdir(tmp_path / "out") == []


def test_a_pack_of_format_1_still_trains(tmp_path):
    pack = ROOT / "tests/fixtures/format-1.pack"
    trainer([*TRAIN, "--train-dir", pack, "--batch-size", 4], tmp_path)
    assert record(tmp_path)["data"] == {"train_images": 4, "val_images": 0, "classes": 2, "skipped_images": 0}
