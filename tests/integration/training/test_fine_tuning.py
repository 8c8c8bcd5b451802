"""Freezing up to a stage, features that are computed once, and the best epoch by the mean over classes."""

import shutil

import pytest
import torch
from exchange import flags_id, train
from harness import needs_emulator, record, trainer
from numerics import assert_close, make_start
from PIL import Image
from safetensors.torch import load_file
from survival import ONE_STEP, spoil, weights
from torch.nn.functional import cross_entropy


@pytest.mark.parametrize(("last_frozen", "children"), [("stem", 4), ("layer3", 7)])
def test_frozen_stages_are_pytorchs_in_eval_mode(tmp_path, last_frozen, children):
    start = make_start(tmp_path, 32, "resnet18")
    flags = ["--train-dir", "data", "--augment", "none", "--image-size", 32, "--batch-size", 16, "--wd", 0]
    flags += ["--init-weights", "start.safetensors", "--freeze", last_frozen, "--epochs", 1]
    trainer(["--no-cuda", *flags], tmp_path)
    ours = load_file(tmp_path / "checkpoint-1.safetensors")

    model = start.model.train()
    frozen = list(model.named_children())[:children]
    for name, child in frozen:
        child.eval().requires_grad_(False)
        for key, tensor in child.state_dict().items():
            assert not tensor.is_floating_point() or torch.equal(ours[f"{name}.{key}"].double(), tensor), key
    cross_entropy(model(start.images), start.labels).backward()
    gradients = {f"momentum.{name}": it.grad for name, it in model.named_parameters() if it.requires_grad}
    # A ReLU may break a tie otherwise, which moves the earlier gradients by about 1e-3.
    assert_close(ours, gradients, median=5e-3, worst=2e-2)


@pytest.fixture(scope="module")
def frozen(demo_data, tmp_path_factory):
    """Returns the flags that train a head on features which never change."""
    folder = tmp_path_factory.mktemp("backbone")
    train(demo_data, folder, "--batch-size", 8, ranks=1)
    flags = ["--init-weights", folder / "weights.safetensors", "--freeze", "backbone", "--augment", "none"]
    return [*flags, "--val-dir", demo_data / "val", "--val-batch-size", 7, "--batch-size", 12, "--epochs", 3]


@pytest.mark.parametrize(
    ("backend", "ranks", "more"),
    [
        ("cpu", 1, ["--test-flip", "--ema", 0.5, "--threads", 2]),
        ("cpu", 3, ["--balance-classes", "--batches-per-allreduce", 2]),
        pytest.param("cuda", 2, ["--precision", "bf16", "--test-flip"], marks=needs_emulator),
    ],
    ids=flags_id,
)
def test_cached_features_change_no_bit(demo_data, frozen, tmp_path, backend, ranks, more):
    options = {"backend": backend, "ranks": ranks}
    train(demo_data, tmp_path / "cached", *frozen, *more, **options)
    # A job that has one epoch left, or begins in the middle of one, computes that epoch's features anew.
    train(demo_data, tmp_path / "anew", *frozen, *more, *ONE_STEP, expect=75, **options)
    for epochs in 1, 2, 3:
        shutil.rmtree(tmp_path / "anew/results")
        train(demo_data, tmp_path / "anew", *frozen, *more, "--epochs", epochs, **options)
    assert weights(tmp_path / "cached") == weights(tmp_path / "anew")

    cached, anew = (record(tmp_path / name)["epochs"] for name in ("cached", "anew"))
    assert [epoch["val_loss"] for epoch in cached] == [epoch["val_loss"] for epoch in anew]
    assert cached[0]["flops"] >= anew[0]["flops"] > 100 * cached[1]["flops"]


def test_the_throughput_counts_the_computing_of_the_features(demo_data, frozen, tmp_path):
    train(demo_data, tmp_path, *frozen, ranks=1)
    found = record(tmp_path)
    flops, seconds, images = (
        sum(epoch[key] for epoch in found["epochs"]) for key in ("flops", "seconds", "train_images")
    )
    assert found["model"]["flops_per_image"] == pytest.approx(flops / images)
    assert found["throughput"]["images_per_second"] <= 1.001 * images / seconds


@pytest.mark.parametrize(
    "more", [["--augment", "standard"], ["--mixup", 0.2], ["--freeze", "layer1"]], ids=flags_id
)
def test_features_that_change_are_not_cached(demo_data, frozen, tmp_path, more):
    train(demo_data, tmp_path, *frozen, *more, ranks=1)
    assert len({epoch["flops"] for epoch in record(tmp_path)["epochs"]}) == 1


def test_a_bad_image_is_named_or_skipped_as_without_the_cache(demo_data, frozen, tmp_path):
    bad = min(shutil.copytree(demo_data / "train", tmp_path / "train").rglob("*.*"))
    spoil(bad)
    (error,) = train(tmp_path, tmp_path, *frozen, expect=2).errors
    assert bad.name in error
    shutil.rmtree(tmp_path / "results")
    train(tmp_path, tmp_path, *frozen, "--skip-bad-images", "--batch-size", 8)
    assert record(tmp_path)["data"]["skipped_images"] == 3


def test_the_best_epoch_can_be_that_of_the_class_mean(demo_data, tmp_path):
    for label, folder in enumerate(sorted((demo_data / "train").iterdir())):
        (tmp_path / "val" / folder.name).mkdir(parents=True)
        for image in sorted(folder.rglob("*.JPEG"))[: 3 if label else 20]:
            Image.open(image).save(tmp_path / "val" / folder.name / f"{image.stem}.png")
    flags = [
        "--val-dir",
        "val",
        "--batch-size",
        8,
        "--epochs",
        8,
        "--save-best",
        "best",
        "--best-by",
        "class-mean",
    ]
    train(demo_data, tmp_path, *flags, *ONE_STEP, expect=75)
    shutil.rmtree(tmp_path / "results")
    train(demo_data, tmp_path, *flags, "--epochs", 4)
    shutil.rmtree(tmp_path / "results")
    out = train(demo_data, tmp_path, *flags).out
    epochs = record(tmp_path)["epochs"]
    best = max(epochs, key=lambda epoch: epoch["val_class_mean"])
    assert record(tmp_path)["best"] == best and f"Best epoch: {best['epoch']}," in out
    assert any(epoch["val_class_mean"] != pytest.approx(epoch["val_top1"]) for epoch in epochs)

    scoring = ["eval", "--no-cuda", "--weights", "../best", "--val-dir", "../val", "--mistakes", 1]
    trainer(scoring, tmp_path / "eval")
    assert record(tmp_path / "eval")["evaluation"]["class_mean"] == pytest.approx(best["val_class_mean"])
