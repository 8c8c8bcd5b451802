"""The options that span epochs: growing images, the moving average, the best epoch and patience."""

import re
import shutil

import pytest
import torch
from harness import emulated, on_both_backends, record, splits, trainer
from safetensors import safe_open
from safetensors.torch import load_file
from survival import ONE_STEP, newest_state, results, train

FEW_STEPS = ["--batch-size", 32]
EVERYTHING = [
    "--start-image-size",
    16,
    "--val-image-size",
    40,
    "--test-flip",
    "--ema",
    0.5,
    "--augment",
    "pad-crop",
]
EVERYTHING += ["--optimizer", "adamw", "--lr", 0.003, "--clip-grad-norm", 1, "--lr-schedule", "poly"]
EVERYTHING += ["--trivial-augment", "--mixup", 0.5, "--cutmix", 1, "--random-erase", 0.3, "--balance-classes"]
EVERYTHING += ["--warmup-epochs", 0, "--save-best", "best.safetensors"]


def assert_same_tensors(first, second):
    torch.testing.assert_close(load_file(first), load_file(second), rtol=0, atol=0)


def evaluate(data, folder, weights, *flags):
    """Returns the record's scores."""
    shutil.rmtree(folder / "eval", ignore_errors=True)
    flags = ["--no-cuda", "--threads", 1, "--weights", folder / weights, "--val-dir", data / "val", *flags]
    trainer(["eval", *flags], folder / "eval")
    return record(folder / "eval")["evaluation"]


@on_both_backends
def test_a_run_with_every_option_resumes_to_the_bit_at_every_step(demo_data, tmp_path, backend):
    flags = [*EVERYTHING, "--epochs", 3, "--batch-size", 64, "--backend", backend]
    options = {"env": emulated()}
    result = train(demo_data, tmp_path / "whole", *flags, **options)
    assert re.findall(r"^Training at (\d+) px", result.out, re.M) == ["16", "32"]
    assert [epoch["image_size"] for epoch in record(tmp_path / "whole")["epochs"]] == [16, 16, 32]

    jobs = 1
    while train(demo_data, tmp_path, *flags, *ONE_STEP, expect=None, **options).code == 75:
        jobs += 1
    assert jobs >= 6
    assert results(tmp_path) == results(tmp_path / "whole")
    assert_same_tensors(tmp_path / "best.safetensors", tmp_path / "whole/best.safetensors")


def test_two_ranks_with_every_option_compute_what_one_does(demo_data, tmp_path):
    flags = [*EVERYTHING, "--optimizer", "sgd", "--epochs", 2, "--fusion-threshold-mb", 0.002, *FEW_STEPS]
    train(demo_data, tmp_path / "one", *flags, "--batches-per-allreduce", 2)
    train(demo_data, tmp_path / "two", *flags, ranks=2)
    one, two = (load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-5)
    assert record(tmp_path / "two")["model"]["late_gradient_bytes"] == 0


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        (
            ["--start-image-size", 32, "--image-size", 64, "--epochs", 10],
            "32 px, 40 px from epoch 6, 48 px from epoch 7, 56 px from epoch 8, 64 px from epoch 9",
        ),
        (["--start-image-size", 160, "--image-size", 192, "--epochs", 16], "160 px, 192 px from epoch 11"),
        (["--start-image-size", 20, "--epochs", 1], "32 px"),
    ],
)
def test_the_dry_run_lists_the_sizes(demo_data, tmp_path, flags, sizes):
    assert f"\nSizes: {sizes}\n" in train(demo_data, tmp_path, *flags, "--dry-run").out


def test_a_small_start_is_training_at_that_size_and_the_full_size_must_fit_beforehand(demo_data, tmp_path):
    train(demo_data, tmp_path / "small", "--image-size", 16, "--epochs", 1)
    train(demo_data, tmp_path, "--start-image-size", 16, "--epochs", 2)
    assert_same_tensors(tmp_path / "checkpoint-1.safetensors", tmp_path / "small/checkpoint-1.safetensors")
    small, growing = record(tmp_path / "small"), record(tmp_path)
    assert growing["epochs"][0]["val_loss"] == small["epochs"][0]["val_loss"]
    assert growing["model"]["flops_per_image"] == pytest.approx(
        2.5 * small["model"]["flops_per_image"], rel=0.05
    )

    flags = ["--start-image-size", 16, "--image-size", 2048, "--val-image-size", 16, "--memory-limit-mb", 500]
    (error,) = train(demo_data, tmp_path / "large", *flags, expect=2).errors
    assert "--memory-limit-mb" in error and not newest_state(tmp_path / "large")


def test_the_average_is_what_is_validated_saved_scored_and_exported(demo_data, tmp_path):
    flags = ["--epochs", 2, "--val-crop", 0.7, "--val-image-size", 24, "--test-flip", *FEW_STEPS]
    train(demo_data, tmp_path / "plain", *flags)
    train(demo_data, tmp_path, *flags, "--ema", 0.9)
    checkpoint = load_file(tmp_path / "checkpoint-2.safetensors")
    assert torch.equal(
        checkpoint["fc.weight"], load_file(tmp_path / "plain/weights.safetensors")["fc.weight"]
    )
    assert torch.equal(
        checkpoint["moving_average.fc.weight"], load_file(tmp_path / "weights.safetensors")["fc.weight"]
    )

    loss = record(tmp_path)["epochs"][-1]["val_loss"]
    assert loss != record(tmp_path / "plain")["epochs"][-1]["val_loss"]
    for file in "weights.safetensors", "checkpoint-2.safetensors":
        assert evaluate(demo_data, tmp_path, file)["loss"] == loss
    assert evaluate(demo_data, tmp_path, "weights.safetensors", "--test-flip=false")["loss"] != loss

    trainer(["export", "checkpoint-2.safetensors", "plain.safetensors"], tmp_path)
    assert (tmp_path / "plain.safetensors").read_bytes() == (tmp_path / "weights.safetensors").read_bytes()


def test_an_average_that_is_asked_for_later_starts_from_the_weights(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 1, *FEW_STEPS)
    before = load_file(tmp_path / "weights.safetensors")
    later = ["--epochs", 2, "--ema", 0.999, "--base-lr", 0, "--allow-changes", *FEW_STEPS]
    assert "--ema was 0" in train(demo_data, tmp_path, *later).out
    torch.testing.assert_close(load_file(tmp_path / "weights.safetensors")["fc.weight"], before["fc.weight"])


def test_export_replaces_nothing_and_checks_the_checkpoint(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 1, *FEW_STEPS)
    checkpoint = tmp_path / "checkpoint-1.safetensors"
    whole = checkpoint.read_bytes()
    (error,) = trainer(["export", "weights.safetensors", checkpoint], tmp_path, expect=2).errors
    assert "exists" in error and checkpoint.read_bytes() == whole

    torch.save({"model": load_file(tmp_path / "weights.safetensors")}, tmp_path / "checkpoint-1.pth.tar")
    trainer(["export", "checkpoint-1.pth.tar", "from-script.safetensors"], tmp_path)
    assert torch.equal(
        *(load_file(tmp_path / f"{it}.safetensors")["fc.weight"] for it in ("from-script", "weights"))
    )

    checkpoint.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    (error,) = trainer(["export", checkpoint, "damaged.safetensors"], tmp_path, expect=2).errors
    assert "checksum" in error and not (tmp_path / "damaged.safetensors").exists()


def test_the_best_epoch_is_kept_and_patience_ends_the_run(demo_data, tmp_path):
    flags = ["--epochs", 60, "--patience", 2, "--save-best", "best.safetensors"]
    result = train(demo_data, tmp_path, *flags, ranks=2)
    written = record(tmp_path)
    top1 = [epoch["val_top1"] for epoch in written["epochs"]]
    best = top1.index(max(top1)) + 1
    assert (len(top1), written["status"], written["best"]["epoch"]) == (best + 2, "completed", best)
    assert f"has not improved for 2 epoch(s)\nBest epoch: {best}," in result.out
    trainer(["export", f"checkpoint-{best}.safetensors", "expected.safetensors"], tmp_path)
    assert_same_tensors(tmp_path / "best.safetensors", tmp_path / "expected.safetensors")
    with safe_open(tmp_path / "best.safetensors", "numpy") as file:
        assert (int(file.metadata()["epoch"]), float(file.metadata()["val_top1"])) == (best, max(top1))

    (tmp_path / "best.safetensors").unlink()
    assert "raise --patience" in train(demo_data, tmp_path, *flags, ranks=2).out
    assert_same_tensors(tmp_path / "best.safetensors", tmp_path / "expected.safetensors")

    (tmp_path / f"checkpoint-{best}.safetensors").unlink()
    train(demo_data, tmp_path, *flags)
    shutil.copy(tmp_path / "weights.safetensors", tmp_path / "best.safetensors")
    (error,) = train(demo_data, tmp_path, *flags, expect=2).errors
    assert f"does not hold this run's best epoch, {best}" in error


def test_patience_waits_for_the_images_to_grow(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 20, "--start-image-size", 16, "--patience", 1, *FEW_STEPS)
    epochs = record(tmp_path)["epochs"]
    top1 = [epoch["val_top1"] for epoch in epochs]
    stalled = [n for n in range(1, len(top1)) if top1[n] <= max(top1[:n])]
    assert epochs[stalled[0]]["image_size"] < 32
    assert [n for n in stalled if epochs[n]["image_size"] == 32] == [len(epochs) - 1]
    assert len(epochs) < 20


def test_adamw_cannot_join_or_leave_a_run(demo_data, tmp_path):
    adamw = ["--optimizer", "adamw", "--lr", 0.001]
    for folder, first, second in (tmp_path / "join", [], adamw), (tmp_path / "leave", adamw, []):
        train(demo_data, folder, *first, *ONE_STEP, expect=75)
        (error,) = train(demo_data, folder, *second, expect=2).errors
        assert "AdamW's moments" in error and "--init-weights" in error


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--optimizer", "adamw"], "give --lr"),
        (["--optimizer", "adamw", "--lr", 0.001, "--nesterov"], "--nesterov has no effect"),
        (["--optimizer", "adamw", "--lr", 0.001, "--momentum", 1], "below 1"),
        (["--optimizer", "muon"], "give --lr"),
        (["--lr-power", 3], "without --lr-schedule poly"),
        (["--lr-schedule", "poly", "--lr-steps", 3], "no effect on --lr-schedule poly"),
        (["--augment", "pad-crop", "--crop-scale", 0.5], "--crop-scale has no effect"),
        (["--start-image-size", 32], "must be below --image-size"),
        (["--ema", 1], "--ema cannot be"),
        (["--val-fraction", 0.2], "exclude each other"),
        (["--freeze", "backbone"], "give --init-weights"),
        (["--freeze", "backbone", "--sync-batch-norm"], "exclude each other"),
        (["--val-dir", "", "--patience", 2], "give --val-dir or --val-fraction"),
        (["--val-dir", "", "--save-best", "best.safetensors"], "give --val-dir or --val-fraction"),
        (["--save-best", "weights.safetensors"], "would overwrite"),
    ],
)
def test_what_cannot_work_is_refused(demo_data, tmp_path, flags, words):
    (error,) = train(demo_data, tmp_path, *flags, expect=2).errors
    assert words in error


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        (
            "tiny-imagenet-long",
            ["(small stem) at 64 px", "Nesterov", "from 0.001 to 0.1 in 5", "in 100 epoch"],
        ),
        (
            "imagenet-fast",
            [
                "Sizes: 160 px, 192 px",
                "Validation is at 256 px",
                "to 1.7 in 2 epoch(s), then down a polynomial of power 1",
            ],
        ),
        (
            "mlperf",
            ["Optimiser: lars", "to 10.5 in 2 epoch(s), then down a polynomial of power 2", "in 37 epoch"],
        ),
    ],
)
@on_both_backends
def test_a_recipe_takes_16_bits_on_gpus_only(demo_data, tmp_path, backend, recipe, expected):
    flags = ["--config", recipe, "--train-dir", demo_data / "train", "--val-fraction", 0.2, "--dry-run"]
    flags += ["--batch-size", 2, "--val-batch-size", 2, "--threads", 1, "--backend", backend]
    shown = trainer(flags, tmp_path, env=emulated(capability=80)).out
    for words in [*expected, "bf16 on cuda" if backend == "cuda" else "fp32 on cpu"]:
        assert words in shown


def test_the_quick_recipe_trains(demo_data, tmp_path):
    flags = ["--config", "quick", "--model", "tiny", "--no-cuda", "--threads", 1, *splits(demo_data)]
    assert "warning" not in trainer([*flags, "--batch-size", 8], tmp_path).err
    epochs = record(tmp_path)["epochs"]
    assert [epoch["image_size"] for epoch in epochs] == [32, 32, 32, 40, 56, 64]
    assert epochs[-1]["train_loss"] < 0.9 * epochs[0]["train_loss"]
