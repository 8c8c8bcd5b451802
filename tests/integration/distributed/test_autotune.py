"""--autotune records its choice, and gives way to flags and to a change of device."""

import re

from exchange import bench, bench_steps, train
from harness import needs_emulator, record, trainer
from survival import newest_state


def test_no_cuda_cancels_an_earlier_autotune(tmp_path):
    trainer(bench(1, "--backend", "cuda", "--autotune", "--no-cuda"), tmp_path)
    assert record(tmp_path)["config"]["autotune"] is False


def test_autotune_leaves_a_bucket_size_that_is_given_even_if_it_is_the_default(demo_data, tmp_path):
    train(demo_data, tmp_path, "--autotune", "--time-limit", "0.01s", expect=75)
    train(demo_data, tmp_path, "--autotune", "--fusion-threshold-mb", 16)
    assert newest_state(tmp_path)["tuning"]["fusion_threshold_mb"] == 16


@needs_emulator
def test_gpus_do_not_adopt_what_was_tuned_on_cpus(demo_data, tmp_path):
    flags = ["--autotune", "--batch-size", 4, "--time-limit", "0.01s"]
    train(demo_data, tmp_path, *flags, expect=75)
    assert "Autotune chose" in train(demo_data, tmp_path, *flags, backend="cuda", expect=75).out


def test_autotune_records_its_choice(tmp_path):
    wide = ["--no-cuda", "--model", "resnet18", "--image-size", 16, "--batch-size", 4, "--threads", 1]
    out = trainer(["bench", *wide, *bench_steps(1), "--autotune"], tmp_path, ranks=2).out
    size, algorithm = re.search(
        r"chose: --fusion-threshold-mb (\d+) --allreduce-algorithm (\w+)", out
    ).groups()
    config = record(tmp_path)["config"]
    assert (config["fusion_threshold_mb"], config["allreduce_algorithm"]) == (float(size), algorithm)
