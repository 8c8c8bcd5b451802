"""Every rank ends promptly, with one message and the right exit code."""

import shutil

import pytest
from harness import TINY, record, splits, trainer

CASES = {
    "missing folder": (["--train-dir", "nowhere"], "nowhere"),
    "empty folder": (["--train-dir", "empty"], "empty"),
    "too few images": (["--batch-size", 129], "fewer than one global batch"),
    "unknown class": (["--val-dir", "strange"], "zebra"),
    "unknown flag": (["--epoch", 3], "did you mean --epochs?"),
    "stray word": (["trian"], "'trian'"),
    "not a number": (["--epochs", "3x"], "--epochs cannot be '3x'"),
    "not finite": (["--base-lr", "nan"], "--base-lr cannot be"),
    "missing value": (["--val-dir", "--epochs"], "--val-dir"),
    "small head": (["--num-classes", 3], "has 4 classes"),
    "indivisible": (["--global-batch-size", 7, "--batches-per-allreduce", 2], "use a multiple of"),
    "no epoch in name": (["--checkpoint-format", "one.safetensors"], "{epoch}"),
    "missing weights": (["--init-weights", "none.safetensors"], "none.safetensors"),
    "one value a channel": (["--batch-size", 1, "--image-size", 8], "batch norm"),
    "another trainer's flag": (["--weight-decay", 0], "did you mean --wd?"),
    "unknown recipe": (["--config", "imagenet"], "reference, tiny-imagenet"),
    "empty recipe": (["--config", "empty.toml"], "holds no setting"),
    "steps out of order": (["--lr-steps", "60,30"], "rising epochs"),
    "steps on a cosine": (["--lr-schedule", "cosine", "--lr-steps", 3], "no effect"),
    "trust without LARS": (["--lars-trust", 0.02], "--optimizer lars"),
    "per cent": (["--target-accuracy", 60], "0.6, or 60%"),
    "target without validation": (["--target-accuracy", 0.6, "--val-dir", ""], "give --val-dir"),
    "two compressions": (["--fp16-allreduce", "--bf16-allreduce"], "exclude each other"),
    "precision": (["--precision", "fp16"], "--precision"),
}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_refused(demo_data, tmp_path, case, ranks):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.toml").touch()
    (tmp_path / "strange/zebra").mkdir(parents=True)
    shutil.copy(next(demo_data.rglob("*.JPEG")), tmp_path / "strange/zebra")
    flags, words = CASES[case]
    result = trainer([*splits(demo_data), *TINY, *flags], tmp_path, ranks, expect=2, timeout=60)
    (error,) = result.errors
    assert words in error
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_loss_that_turns_nan(demo_data, tmp_path, ranks):
    result = trainer([*splits(demo_data), *TINY, "--base-lr", "1e20"], tmp_path, ranks, expect=1, timeout=60)
    (error,) = result.errors
    assert "NaN" in error and "--base-lr" in error
    assert record(tmp_path)["status"] == "failed"
    assert not list(tmp_path.rglob("*.safetensors"))
