"""Folders, packs and staged copies train to the same bits, and bad images can be skipped."""

import shutil

import pytest
from harness import record, trainer
from survival import results, spoil, train


@pytest.fixture(scope="module")
def from_folders(demo_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_folders")
    train(demo_data, folder, "--epochs", 2, ranks=2)
    return results(folder)


def test_a_run_goes_on_from_packs(demo_data, tmp_path, from_folders):
    for split in ("train", "val"):
        trainer(["pack", demo_data / split, tmp_path / "packs" / split], tmp_path)
    train(demo_data, tmp_path, "--epochs", 1, ranks=2)
    assert "fingerprint" not in train(tmp_path / "packs", tmp_path, "--epochs", 2, ranks=2).err
    assert results(tmp_path) == from_folders


def test_staged_data(demo_data, tmp_path, from_folders):
    train(demo_data, tmp_path, "--epochs", 2, "--node_local_storage", "--root-dir", "local", ranks=2)
    assert len(list(tmp_path.glob("local/*.pack"))) == 2
    assert results(tmp_path) == from_folders


def test_skipped_images_are_counted_across_a_resume(demo_data, tmp_path):
    data = shutil.copytree(demo_data, tmp_path / "data")
    for split in ("train", "val"):
        spoil(min((data / split).rglob("*.JPEG")))
    skipping = ["--epochs", 2, "--skip-bad-images", "--record", "results/record.json"]
    train(data, tmp_path, *skipping, "--epochs", 1, ranks=2)
    train(data, tmp_path, *skipping, "--time-limit", "0.01s", ranks=2, expect=75)
    train(data, tmp_path, *skipping, ranks=2)
    train(data, tmp_path / "undisturbed", *skipping, ranks=2)
    assert results(tmp_path) == results(tmp_path / "undisturbed")
    assert record(tmp_path)["data"]["skipped_images"] == 4
    assert record(tmp_path)["epochs"][1]["val_images"] == 31
