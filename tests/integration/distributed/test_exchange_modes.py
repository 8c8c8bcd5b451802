"""Compression, Adasum, averaging and synchronised batch norm each learn, resume and fail cleanly."""

import re

import pytest
from exchange import bench, flags_id, train
from harness import needs_emulator, on_both_backends, record, splits, trainer
from survival import EVERY_STEP, large_split, newest_state, results, spoil

MODES = [
    ["--fp16-allreduce"],
    ["--bf16-allreduce", "--sync-batch-norm"],
    ["--use-adasum"],
    ["--average-every", 3],
    ["--average-every", 3, "--outer-momentum", 0.5],
]


@pytest.mark.parametrize("mode", MODES, ids=flags_id)
def test_each_mode_learns(demo_data, tmp_path, mode):
    schedule = [
        "--image-size",
        32,
        "--batch-size",
        8,
        "--epochs",
        15,
        "--base-lr",
        0.01,
        "--keep-checkpoints",
        1,
    ]
    train(demo_data, tmp_path, *splits(demo_data), *schedule, *mode)
    assert max(epoch["val_top1"] for epoch in record(tmp_path)["epochs"]) >= 0.6  # Chance is 0.25.


@pytest.mark.parametrize(
    ("backend", "mode"),
    [("cpu", mode) for mode in [*MODES, ["--autotune"]]]
    + [
        pytest.param("cuda", ["--precision", "fp16", *mode], marks=needs_emulator)
        for mode in (["--average-every", 3], ["--use-adasum", "--fp16-allreduce", "--sync-batch-norm"])
    ],
    ids=flags_id,
)
def test_each_mode_resumes_to_the_bit(demo_data, tmp_path, backend, mode):
    flags = ["--batch-size", 10, "--epochs", 2 if backend == "cpu" else 1, *mode]
    options = {"ranks": 3, "backend": backend}
    # A time limit that has passed stops the run at the first chance, which with averaging is the third step.
    first = train(demo_data, tmp_path / "stopped", *flags, "--time-limit", "1s", expect=75, **options)
    assert newest_state(tmp_path / "stopped")["steps"] == (3 if "--average-every" in mode else 1)
    second = train(demo_data, tmp_path / "stopped", *flags, **options)
    if "--autotune" in mode:
        (pinned,) = re.findall(r"^Autotune chose: (.*)", first.out, re.M)
        assert f"keeps the checkpoint's choice: {pinned}" in second.out
        flags = [*flags[:-1], *pinned.split()]
    train(demo_data, tmp_path / "whole", *flags, *EVERY_STEP, "--keep-checkpoints", 1, **options)
    assert results(tmp_path / "stopped") == results(tmp_path / "whole")


@pytest.mark.parametrize("ranks", [1, 2])
def test_rare_averages_do_not_bring_the_time_limit_near(demo_data, tmp_path, ranks):
    flags = ["--batch-size", 16, "--epochs", 2, "--average-every", 10**9, "--time-limit", "1h"]
    train(demo_data, tmp_path, *flags, ranks=ranks)
    assert len(newest_state(tmp_path)["epochs"]) == 2


@pytest.mark.parametrize(
    "mode", [["--sync-batch-norm"], ["--use-adasum"], ["--average-every", 5]], ids=flags_id
)
@on_both_backends
def test_a_bad_image_on_one_rank_ends_all_in_any_mode(demo_data, tmp_path, backend, mode):
    bad = large_split(demo_data, tmp_path / "data/train", 64)
    spoil(bad)
    result = train(
        tmp_path / "data", tmp_path, "--batch-size", 4, *mode, backend=backend, expect=2, timeout=60
    )
    (error,) = result.errors
    assert str(bad) in error


@pytest.mark.parametrize(
    "flags",
    [
        ["--fp16-allreduce", "--bf16-allreduce"],
        ["--use-adasum", "--gradient-predivide-factor", 2],
        ["--use-adasum", "--allreduce-algorithm", "library"],
        ["--average-every", 2, "--fp16-allreduce"],
        ["--average-every", 2, "--sync-batch-norm"],
    ],
    ids=flags_id,
)
def test_flags_that_do_not_go_together_are_refused(tmp_path, flags):
    (error,) = trainer(bench(1, *flags), tmp_path, expect=2).errors
    assert "exclude each other" in error and flags[0] in error


def test_an_outer_momentum_needs_averaging(tmp_path):
    (error,) = trainer(bench(1, "--outer-momentum", 0.5), tmp_path, expect=2).errors
    assert "without --average-every" in error


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ([], 1),
        (["--fp16-allreduce"], 1 / 2),
        (["--average-every", 8], 2 / 8),
        (["--average-every", 8, "--outer-momentum", 0.5], 1 / 16),
        (["--average-every", 8, "--optimizer", "adamw", "--lr", 0.001, "--ema", 0.9], 4 / 8),
    ],
    ids=flags_id,
)
def test_the_record_has_the_bytes_that_were_summed(demo_data, tmp_path, flags, share):
    train(demo_data, tmp_path, "--batch-size", 8, *flags)
    model = record(tmp_path)["model"]
    # Batch norm's statistics, a few hundredths of this model, always travel in fp32.
    assert model["summed_bytes_per_step"] == pytest.approx(share * model["gradient_bytes"], rel=0.05)


def test_a_benchmark_that_averages_reports_a_bad_image(demo_data, tmp_path):
    bad = large_split(demo_data, tmp_path / "train", 16)
    spoil(bad)
    flags = ["--no-cuda", "--train-dir", tmp_path / "train", "--average-every", 100]
    (error,) = trainer(bench(2, *flags), tmp_path, ranks=2, expect=2).errors
    assert str(bad) in error
