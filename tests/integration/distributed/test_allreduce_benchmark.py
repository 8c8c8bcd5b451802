"""`trainer allreduce` times and checks the buckets of a real model."""

import re
import shutil

import pytest
from exchange import EMULATED_GPUS, TWO_NODES_WITH_A_FAULTY_LINK, flags_id
from harness import ROOT, TRAINER, on_both_backends, record, run, trainer
from survival import unlike_ranks


@pytest.mark.parametrize(
    "flags", [[], ["--bf16-allreduce", "--allreduce-algorithm", "hierarchical"]], ids=flags_id
)
@on_both_backends
def test_the_allreduce_benchmark_times_the_real_buckets(tmp_path, backend, flags):
    command = [
        "allreduce",
        "--backend",
        backend,
        "--model",
        "tiny",
        "--fusion-threshold-mb",
        0.01,
        "--num-iters",
        2,
    ]
    out = trainer([*command, *flags], tmp_path, ranks=3, env=EMULATED_GPUS).out
    written = record(tmp_path)
    *buckets, whole = written["allreduce"]
    assert len(buckets) == whole["buckets"] > 2 and sum(row["bytes"] for row in buckets) == whole["bytes"]
    assert whole["bytes"] / written["model"]["gradient_bytes"] == pytest.approx(0.5 if flags else 1, abs=0.05)
    for row in written["allreduce"]:
        assert row["wrong"] == 0
        assert row["bus_bytes_per_second"] == pytest.approx(row["bytes"] / row["seconds"] * 4 / 3)
    assert re.search(rf"^ +all +{whole['bytes']} .* 0$", out, re.M) and ("NCCL" in out) == (backend == "cuda")

    shutil.copy(ROOT / "tests/fixtures/record-1.json", tmp_path / "results")
    report = run([ROOT / "build/bin/scaling-report", "results"], tmp_path)
    assert "Allreduce benchmark" in report.out and not report.err


def test_the_allreduce_benchmarks_ranks_must_agree_on_its_rounds(tmp_path):
    command = [TRAINER, "allreduce", "--no-cuda", "--model", "tiny", "--stall-timeout", 20, "--num-iters"]
    (error,) = run(unlike_ranks([*command, 1], [*command, 2]), tmp_path, 2).errors
    assert "ranks disagree: this one has '--num-iters 2'" in error


def test_the_allreduce_benchmark_counts_a_wrong_element(cluster, tmp_path):
    command = [TRAINER, "allreduce", "--no-cuda", "--model", "tiny", "--num-iters", 1]
    (error,) = run([*TWO_NODES_WITH_A_FAULTY_LINK, *command], tmp_path, 1).errors
    assert "sums are wrong" in error and sum(row["wrong"] for row in record(tmp_path)["allreduce"]) == 1
