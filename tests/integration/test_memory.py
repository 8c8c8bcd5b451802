"""A plan that does not fit is refused, and the batch that is offered instead does fit."""

import re

import pytest
from harness import TINY, TRAINER, record, run, trainer
from survival import train


@pytest.mark.parametrize(("ranks", "limit"), [(1, 200), (2, 350)])
def test_the_largest_batch_that_fits(demo_data, tmp_path, ranks, limit):
    tight = ["--epochs", 1, "--image-size", 320, "--val-batch-size", 2, "--memory-limit-mb", limit]
    (error,) = train(demo_data, tmp_path, *tight, "--batch-size", 64, ranks=ranks, expect=2).errors
    largest = int(re.search(r"the largest that fits is --batch-size (\d+)", error)[1])
    train(demo_data, tmp_path, *tight, "--batch-size", largest + 1, ranks=ranks, expect=2)
    train(demo_data, tmp_path, *tight, "--batch-size", largest, ranks=ranks)
    assert limit / 3 < ranks * record(tmp_path)["peak_rss_mb"] <= limit


def test_the_refusal_comes_before_the_allocation(tmp_path):
    vast = ["bench", "--no-cuda", "--batch-size", 1000, "--threads", 1]
    (error,) = run(["prlimit", f"--data={4 << 30}", TRAINER, *vast], tmp_path, 2).errors
    assert "a batch of 1000 needs" in error
    assert "the largest that fits" in error


def test_no_batch_fits(tmp_path):
    (error,) = trainer(["bench", *TINY, "--memory-limit-mb", 10], tmp_path, expect=2).errors
    assert "no batch size fits" in error
