"""Every way of reducing gradients, on CPUs and on emulated GPUs. The trainer itself fails a run whose ranks
end an epoch with different weights, so each run here also shows that the replicas stay identical."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, TRAINER, mpirun, record, run, splits, trainer
from safetensors.numpy import load_file
from survival import EVERY_STEP, large_split, newest_state, results, spoil, unlike_ranks

EMULATOR = ROOT / "build/tests/libtrainer_cuda_emulated.so"
SMALL = ["--model", "tiny", "--image-size", 16, "--threads", 1, "--fusion-threshold-mb", 0.01]
ON_GPUS = {"TRAINER_CUDA_LIBRARY": EMULATOR, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
needs_emulator = pytest.mark.skipif(not EMULATOR.exists(), reason="needs nvcc, cuDNN and NCCL")
on_both = pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=needs_emulator)])


def words(flags):
    return " ".join(map(str, flags)) if isinstance(flags, list) else None


def training(data, *flags, backend="cpu"):
    course = ["--epochs", 1, "--warmup-epochs", 0, "--log-dir", "", "--save-weights", "weights.safetensors"]
    return ["--train-dir", data / "train", "--backend", backend, *SMALL, *course, *flags]


def train(data, folder, *flags, ranks=2, backend="cpu", **options):
    return trainer(training(data, *flags, backend=backend), folder, ranks, env=ON_GPUS, **options)


def counts(steps):
    return ["--num-warmup-batches", 0, "--num-batches-per-iter", steps, "--num-iters", 1]


def bench(steps, *flags):
    return ["bench", *SMALL, "--batch-size", 4, *counts(steps), *flags]


def distance(first, second):
    """Between two runs' checkpoints, momentum included: the largest of any tensor, relative to its size."""
    first, second = (load_file(max(folder.glob("checkpoint-*"))) for folder in (first, second))
    return max(np.linalg.norm(first[name] - value) / np.linalg.norm(value) for name, value in second.items())


@pytest.mark.parametrize(
    ("ranks", "backend"),
    [(ranks, "cpu") for ranks in (2, 3, 4, 7)]
    + [pytest.param(n, "cuda", marks=needs_emulator) for n in (2, 3, 4)],
)
def test_every_reduction_matches_its_formula(tmp_path, ranks, backend):
    env = ON_GPUS if backend == "cuda" else {"TRAINER_CUDA_LIBRARY": ""}
    out = run([*mpirun(ranks), ROOT / "build/tests/exchange_test", "--gtest_color=no"], tmp_path, env=env).out
    assert "Ranks.AdasumMatchesItsFormula" in out  # A failure on any rank is in the exit code.


@pytest.fixture(scope="module")
def one_step(demo_data, tmp_path_factory):
    """On one rank that accumulates 12 batches of 10."""
    folder = tmp_path_factory.mktemp("plain")
    train(demo_data, folder, "--batch-size", 10, "--batches-per-allreduce", 12, ranks=1)
    return folder


@pytest.mark.parametrize(
    ("ranks", "flags", "tolerance"),
    [
        (4, [], 1e-5),
        (3, ["--allreduce-algorithm"], 1e-5),  # The one that is not the back end's default.
        (3, ["--gradient-predivide-factor", 3], 1e-5),
        (4, ["--average-every", 1], 1e-5),  # SGD's step is linear in the gradient.
        (2, ["--fp16-allreduce"], 2e-3),
        (3, ["--bf16-allreduce"], 2e-2),
    ],
    ids=words,
)
@on_both
def test_a_step_matches_the_plain_sum(demo_data, one_step, tmp_path, backend, ranks, flags, tolerance):
    deal = ["--batch-size", 10, "--batches-per-allreduce", 12 // ranks, "--precision", "fp32"]
    if flags == ["--allreduce-algorithm"]:
        flags = [*flags, "hierarchical" if backend == "cuda" else "library"]
    train(demo_data, tmp_path, *deal, *flags, ranks=ranks, backend=backend)
    slack = 1e-4 if backend == "cuda" else 0  # Another back end rounds otherwise.
    assert distance(tmp_path, one_step) <= tolerance + slack
    if (
        tolerance > 1e-5
    ):  # A 16-bit sum that is as exact as the same back end's in fp32 was not sent in 16 bits.
        train(demo_data, tmp_path / "fp32", *deal, ranks=ranks, backend=backend)
        assert distance(tmp_path, tmp_path / "fp32") >= tolerance / 100


def test_nodes_with_unequal_ranks_match_the_plain_sum(cluster, demo_data, one_step, tmp_path):
    (tmp_path / "hosts").write_text("nid1\nnid2\nnid1\nnid1\nnid3\nnid2\n")
    srun = ["srun", "--mpi=pmix", "-n6", "--distribution=arbitrary"]
    flags = [
        "--batch-size",
        10,
        "--batches-per-allreduce",
        2,
        "--checkpoint-format",
        "checkpoint-{epoch}.safetensors",
    ]
    run([*srun, TRAINER, *training(demo_data, *flags)], tmp_path, env={"SLURM_HOSTFILE": tmp_path / "hosts"})
    hosts = [place["host"] for place in record(tmp_path)["layout"]["placement"]]
    assert sorted(map(hosts.count, set(hosts))) == [1, 2, 3]
    assert distance(tmp_path, one_step) <= 1e-5


@on_both
def test_synchronised_batch_norm_matches_one_rank_with_twice_the_batch(demo_data, tmp_path, backend):
    def step(name, ranks, *flags):
        deal = ["--batch-size", 128 // ranks, "--base-lr", 0.02 / ranks, "--precision", "fp32"]
        train(demo_data, tmp_path / name, *deal, *flags, ranks=ranks, backend=backend)
        return tmp_path / name

    one = step("one", 1)
    assert distance(step("synchronised", 2, "--sync-batch-norm"), one) < 1e-4
    assert distance(step("apart", 2), one) > 1e-2


@on_both
def test_synchronised_batch_norm_needs_only_one_value_a_rank(tmp_path, backend):
    flags = bench(1, "--backend", backend, "--batch-size", 1, "--image-size", 8)
    (error,) = trainer(flags, tmp_path, ranks=2, env=ON_GPUS, expect=2).errors
    assert "one value a channel" in error
    trainer([*flags, "--sync-batch-norm"], tmp_path, ranks=2, env=ON_GPUS)
    assert record(tmp_path)["status"] == "completed"


def test_adasum_in_training_merges_the_gradients_at_one_ranks_rate(demo_data, tmp_path):
    # After one step without decay the momentum is the gradient, and the mean of two is that of both batches.
    def gradients(name, *flags, ranks):
        folder = tmp_path / name
        train(demo_data, folder, "--wd", 0, "--batch-size", 64, *flags, ranks=ranks)
        tensors = load_file(folder / "checkpoint-1.safetensors")
        return {name: value.ravel().astype(float) for name, value in tensors.items() if "momentum" in name}

    mean = gradients("mean", ranks=2)
    # With a rate of zero, the second of one rank's two steps leaves the second batch's gradient.
    second = gradients("second", "--base-lr", 0, "--momentum", 0, ranks=1)
    merged = gradients("adasum", "--use-adasum", ranks=2)
    assert len(merged) > 10
    for name, b in second.items():
        a = 2 * mean[name] - b
        expected = (1 - a @ b / (2 * a @ a)) * a + (1 - a @ b / (2 * b @ b)) * b
        assert np.linalg.norm(merged[name] - expected) <= 1e-4 * np.linalg.norm(expected), name
    assert record(tmp_path / "adasum")["epochs"][0]["learning_rate"] == pytest.approx(0.0125)


MODES = [
    ["--fp16-allreduce"],
    ["--bf16-allreduce", "--sync-batch-norm"],
    ["--use-adasum"],
    ["--average-every", 3],
]


@pytest.mark.parametrize("mode", MODES, ids=words)
def test_each_mode_learns(demo_data, tmp_path, mode):
    course = [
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
    train(demo_data, tmp_path, *splits(demo_data), *course, *mode)
    assert max(epoch["val_top1"] for epoch in record(tmp_path)["epochs"]) >= 0.6  # Chance is 0.25.


@pytest.mark.parametrize(
    ("backend", "mode"),
    [("cpu", mode) for mode in [*MODES, ["--autotune"]]]
    + [
        pytest.param("cuda", ["--precision", "fp16", *mode], marks=needs_emulator)
        for mode in (["--average-every", 3], ["--use-adasum", "--fp16-allreduce", "--sync-batch-norm"])
    ],
    ids=words,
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


@on_both
def test_buckets_that_wait_for_the_next_forward_pass_change_no_bit(demo_data, tmp_path, backend):
    flags = ["--batch-size", 16, "--fusion-threshold-mb", 0, "--timeline-filename", "trace.json"]
    train(demo_data, tmp_path / "late", *flags, backend=backend)
    (tracks, _) = spans(tmp_path / "late/trace.json").values()
    phases = " ".join(span["name"] for span in tracks["phases"])
    assert phases.count("optimizer forward") == 3  # in every step but the first
    # One bucket is never late, and a sum of two terms has no order.
    train(demo_data, tmp_path / "prompt", *flags, "--fusion-threshold-mb", 100, backend=backend)
    assert results(tmp_path / "late") == results(tmp_path / "prompt")


@pytest.mark.parametrize("flags", [[], ["--sync-batch-norm"], ["--fusion-threshold-mb", 100]], ids=words)
def test_one_ranks_record_has_the_bytes_that_two_send_after_the_step(tmp_path, flags):
    command = bench(1, "--no-cuda", "--fusion-threshold-mb", 0, *flags)
    trainer([*command, "--timeline-filename", "trace.json"], tmp_path / "two", ranks=2)
    tracks, _ = spans(tmp_path / "two/trace.json").values()
    (step,) = tracks["steps"]
    buckets = tracks.get("exchange 1", []) + tracks.get("exchange 2", [])
    late = sum(span["args"]["bytes"] for span in buckets if span["ts"] >= step["ts"] + step["dur"])
    assert (late > 0) == (not flags)
    trainer(command, tmp_path / "one")
    assert record(tmp_path / "one")["model"]["late_gradient_bytes"] == late


@needs_emulator
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_no_bucket_is_late_under_loss_scaling(tmp_path, precision):
    flags = ["--backend", "cuda", "--fusion-threshold-mb", 0, "--precision", precision]
    trainer(bench(1, *flags), tmp_path, env=ON_GPUS)
    assert (record(tmp_path)["model"]["late_gradient_bytes"] > 0) == (precision == "fp32")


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
    out = trainer(["bench", *wide, *counts(1), "--autotune"], tmp_path, ranks=2).out
    size, algorithm = re.search(
        r"chose: --fusion-threshold-mb (\d+) --allreduce-algorithm (\w+)", out
    ).groups()
    config = record(tmp_path)["config"]
    assert (config["fusion_threshold_mb"], config["allreduce_algorithm"]) == (float(size), algorithm)


@pytest.mark.parametrize("mode", [["--sync-batch-norm"], ["--use-adasum"], ["--average-every", 5]], ids=words)
@on_both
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
    ids=words,
)
def test_flags_that_do_not_go_together_are_refused(tmp_path, flags):
    (error,) = trainer(bench(1, *flags), tmp_path, expect=2).errors
    assert "exclude each other" in error and flags[0] in error


def test_bf16_on_cpus_needs_its_instructions(tmp_path):
    flags = bench(1, "--no-cuda", "--mixed-precision")
    (error,) = trainer(flags, tmp_path, expect=2, env={"ONEDNN_MAX_CPU_ISA": "AVX2"}).errors
    assert "no bf16 instructions" in error


@pytest.mark.parametrize(("flags", "share"), [([], 1), (["--fp16-allreduce"], 0.5)], ids=words)
def test_a_node_of_four_ranks_sends_the_gradient_once(cluster, tmp_path, flags, share):
    # The bridge's end of a node's link receives what the node sends.
    counters = [Path(f"/sys/class/net/mslurm-{node}/statistics/rx_bytes") for node in ("nid3", "nid4")]
    before = [int(counter.read_text()) for counter in counters]
    srun = ["srun", "--mpi=pmix", "-N2", "-n8", "--ntasks-per-node=4", "--nodelist=nid3,nid4"]
    steps = 3
    wide = ["--no-cuda", "--model", "resnet18", "--fusion-threshold-mb", 16]
    run([*srun, TRAINER, *bench(steps, *wide, *flags)], tmp_path)
    least = steps * share * record(tmp_path)["model"]["gradient_bytes"]  # 2 (M - 1) / M is 1.
    for counter, start in zip(counters, before, strict=True):
        print(f"{(int(counter.read_text()) - start) / least:.4f} of the minimum")
        assert least <= int(counter.read_text()) - start <= 1.1 * least


def test_the_librarys_sum_sends_only_each_ranks_share(cluster, tmp_path):
    # Along a binomial tree, rank 0 would send the whole gradient twice.
    counter = Path("/sys/class/net/mslurm-nid1/statistics/rx_bytes")
    before = int(counter.read_text())
    flags = [
        "--no-cuda",
        "--model",
        "resnet18",
        "--fusion-threshold-mb",
        16,
        "--allreduce-algorithm",
        "library",
    ]
    run(["srun", "--mpi=pmix", "-N4", "--nodelist=nid[1-4]", TRAINER, *bench(2, *flags)], tmp_path)
    least = 2 * 1.5 * record(tmp_path)["model"]["gradient_bytes"]
    assert least <= int(counter.read_text()) - before <= 1.1 * least


def spans(path):
    """By rank's name and track's name."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["name"], e.get("tid", e["pid"])): e["args"]["name"] for e in events if e["ph"] == "M"}
    found = {}
    for event in events:
        if event["ph"] == "X":
            rank = found.setdefault(names["process_name", event["pid"]], {})
            rank.setdefault(names["thread_name", event["tid"]], []).append(event)
    return found


@on_both
def test_the_timeline_has_every_rank_and_part_of_a_step(demo_data, tmp_path, backend):
    train(demo_data, tmp_path, "--batch-size", 16, "--timeline-filename", "trace.json", backend=backend)
    ranks = spans(tmp_path / "trace.json")
    assert [name.split(" on ")[0] for name in ranks] == ["rank 0", "rank 1"]
    for tracks in ranks.values():
        assert [span["name"] for span in tracks["steps"]] == [f"step {n}" for n in (1, 2, 3, 4)]
        assert {span["name"] for span in tracks["phases"]} >= {"wait for data", "backward", "optimizer"}
        assert {(span["cat"], span["name"]) for span in tracks["layers"]} >= {
            ("forward", "conv1"),
            ("backward", "head"),
        }
        assert len(tracks["loader"]) == 4
        buckets = tracks["exchange 1"] + tracks.get("exchange 2", [])
        assert (
            sum(span["args"]["bytes"] for span in buckets) == 4 * record(tmp_path)["model"]["gradient_bytes"]
        )


@on_both
def test_the_first_bucket_leaves_while_backward_runs(tmp_path, backend):
    # Batch norm's sums make backward wait for the exchange's thread or stream, however fast either is.
    flags = ["--backend", backend, "--sync-batch-norm", "--timeline-filename", "trace.json"]
    trainer(bench(1, *flags), tmp_path, ranks=2, env=ON_GPUS)
    for tracks in spans(tmp_path / "trace.json").values():
        buckets = tracks["exchange 1"] + tracks.get("exchange 2", [])
        (first,) = (span for span in buckets if span["name"] == "allreduce bucket 0")
        (stem,) = (span for span in tracks["layers"] if (span["cat"], span["name"]) == ("backward", "conv1"))
        assert first["ts"] < stem["ts"] + stem["dur"]


def test_a_benchmark_that_is_shorter_than_average_every_averages_once(tmp_path):
    flags = ["--no-cuda", "--average-every", 100, "--timeline-filename", "trace.json"]
    trainer(bench(3, *flags), tmp_path, ranks=2)
    tracks, _ = spans(tmp_path / "trace.json").values()
    buckets = tracks.get("exchange 1", []) + tracks.get("exchange 2", [])
    weights_and_momentum = 2 * record(tmp_path)["model"]["gradient_bytes"]
    assert sum(span["args"]["bytes"] for span in buckets) == weights_and_momentum


def test_a_benchmark_that_averages_reports_a_bad_image(demo_data, tmp_path):
    bad = large_split(demo_data, tmp_path / "train", 16)
    spoil(bad)
    flags = ["--no-cuda", "--train-dir", tmp_path / "train", "--average-every", 100]
    (error,) = trainer(bench(2, *flags), tmp_path, ranks=2, expect=2).errors
    assert str(bad) in error


def test_ranks_may_name_other_timelines_but_must_all_want_one(tmp_path):
    command = [TRAINER, *bench(1, "--no-cuda"), "--timeline-filename"]
    run(unlike_ranks([*command, "0.json"], [*command, "1.json"]), tmp_path)
    assert len(spans(tmp_path / "0.json")) == 2
    (error,) = run(unlike_ranks([*command, "0.json"], [*command, ""]), tmp_path, 2).errors
    assert "ranks disagree" in error


def test_the_timeline_is_bounded_and_must_be_writable(tmp_path):
    trainer(bench(200, "--no-cuda", "--timeline-filename", "trace.json"), tmp_path)
    (tracks,) = spans(tmp_path / "trace.json").values()
    assert len(tracks["steps"]) == 50
    flags = bench(1, "--no-cuda", "--timeline-filename", "trace.json/below")
    (error,) = trainer(flags, tmp_path, ranks=2, expect=2).errors
    assert "--timeline-filename" in error


@pytest.mark.parametrize(
    "flags", [[], ["--bf16-allreduce", "--allreduce-algorithm", "hierarchical"]], ids=words
)
@on_both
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
    out = trainer([*command, *flags], tmp_path, ranks=3, env=ON_GPUS).out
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


def test_the_allreduce_benchmark_counts_a_wrong_element(tmp_path):
    command = [TRAINER, "allreduce", "--no-cuda", "--model", "tiny", "--num-iters", 1]
    fault = ["env", f"LD_PRELOAD={ROOT}/build/tests/libfaulty_network.so"]
    (error,) = run(unlike_ranks(command, [*fault, *command]), tmp_path, 1).errors
    assert "sums are wrong" in error and sum(row["wrong"] for row in record(tmp_path)["allreduce"]) == 1
