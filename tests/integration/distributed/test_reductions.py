"""Every way of reducing gradients gives the right values and sends the fewest bytes.

The trainer itself fails a run whose ranks end an epoch with different weights, so each run here also shows
that the replicas stay identical.
"""

from pathlib import Path

import numpy as np
import pytest
from exchange import EMULATED_GPUS, bench, distance, flags_id, train, train_flags
from harness import ROOT, TRAINER, mpirun, needs_emulator, on_both_backends, record, run, trainer
from safetensors.numpy import load_file


@pytest.mark.parametrize(
    ("ranks", "backend"),
    [(ranks, "cpu") for ranks in (2, 3, 4, 7)]
    + [pytest.param(n, "cuda", marks=needs_emulator) for n in (2, 3, 4)],
)
def test_every_reduction_matches_its_formula(tmp_path, ranks, backend):
    env = EMULATED_GPUS if backend == "cuda" else {"TRAINER_CUDA_LIBRARY": ""}
    out = run([*mpirun(ranks), ROOT / "build/tests/exchange_test", "--gtest_color=no"], tmp_path, env=env).out
    assert "Ranks.AdasumMatchesItsFormula" in out  # A failure on any rank is in the exit code.


@pytest.fixture(scope="module")
def one_step(demo_data, tmp_path_factory):
    """Trains one step on one rank that accumulates 12 batches of 10."""
    folder = tmp_path_factory.mktemp("plain")
    train(demo_data, folder, "--batch-size", 10, "--batches-per-allreduce", 12, ranks=1)
    return folder


@pytest.mark.parametrize(
    ("ranks", "flags", "tolerance"),
    [
        (4, [], 1e-5),
        (3, ["--allreduce-algorithm"], 1e-5),  # The test picks the one that is not the default.
        (3, ["--gradient-predivide-factor", 3], 1e-5),
        (4, ["--average-every", 1], 1e-5),  # SGD's step is linear in the gradient.
        (2, ["--fp16-allreduce"], 2e-3),
        (3, ["--bf16-allreduce"], 2e-2),
    ],
    ids=flags_id,
)
@on_both_backends
def test_a_step_matches_the_plain_sum(demo_data, one_step, tmp_path, backend, ranks, flags, tolerance):
    batches = ["--batch-size", 10, "--batches-per-allreduce", 12 // ranks, "--precision", "fp32"]
    if flags == ["--allreduce-algorithm"]:
        flags = [*flags, "hierarchical" if backend == "cuda" else "library"]
    train(demo_data, tmp_path, *batches, *flags, ranks=ranks, backend=backend)
    slack = 1e-4 if backend == "cuda" else 0  # Another back end rounds differently.
    assert distance(tmp_path, one_step) <= tolerance + slack
    # A 16-bit sum that is as exact as the same back end's in fp32 was not sent in 16 bits.
    if tolerance > 1e-5:
        train(demo_data, tmp_path / "fp32", *batches, ranks=ranks, backend=backend)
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
    run(
        [*srun, TRAINER, *train_flags(demo_data, *flags)],
        tmp_path,
        env={"SLURM_HOSTFILE": tmp_path / "hosts"},
    )
    hosts = [place["host"] for place in record(tmp_path)["layout"]["placement"]]
    assert sorted(map(hosts.count, set(hosts))) == [1, 2, 3]
    assert distance(tmp_path, one_step) <= 1e-5


@on_both_backends
def test_synchronised_batch_norm_matches_one_rank_with_twice_the_batch(demo_data, tmp_path, backend):
    def step(name, ranks, *flags):
        batches = ["--batch-size", 128 // ranks, "--base-lr", 0.02 / ranks, "--precision", "fp32"]
        train(demo_data, tmp_path / name, *batches, *flags, ranks=ranks, backend=backend)
        return tmp_path / name

    one = step("one", 1)
    assert distance(step("synchronised", 2, "--sync-batch-norm"), one) < 1e-4
    assert distance(step("apart", 2), one) > 1e-2


@on_both_backends
def test_synchronised_batch_norm_needs_only_one_value_a_rank(tmp_path, backend):
    flags = bench(1, "--backend", backend, "--batch-size", 1, "--image-size", 8)
    (error,) = trainer(flags, tmp_path, ranks=2, env=EMULATED_GPUS, expect=2).errors
    assert "one value a channel" in error
    trainer([*flags, "--sync-batch-norm"], tmp_path, ranks=2, env=EMULATED_GPUS)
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


@on_both_backends
def test_the_outer_momentum_matches_its_formula(demo_data, tmp_path, backend):
    def state_after(epoch, name, *flags):
        one_step = ["--batch-size", 64, "--precision", "fp32", "--average-every", 1, "--ema", 0.5]
        train(demo_data, tmp_path / name, *one_step, "--epochs", epoch, *flags, backend=backend)
        return load_file(tmp_path / name / f"checkpoint-{epoch}.safetensors")

    def assert_near(ours, expected, scale):
        # The changes are rounded to bf16.
        assert np.linalg.norm(ours - expected) <= 0.02 * np.linalg.norm(scale) + 1e-6, name

    start, mean = state_after(1, "start", "--base-lr", 0), state_after(1, "mean")
    first, second = (state_after(epoch, "outer", "--outer-momentum", 0.5) for epoch in (1, 2))
    learned = [name.removeprefix("momentum.") for name in mean if name.startswith("momentum.")]
    for name in learned:
        change = mean[name] - start[name]
        assert_near(first[name], start[name] + 1.5 * change, change)
        assert_near(first[f"moving_average.{name}"], mean[f"moving_average.{name}"], change)
        before, after = first[f"outer_momentum.{name}"], second[f"outer_momentum.{name}"]
        assert_near(before, change, change)
        assert_near(second[name] - first[name], (after - 0.5 * before) + 0.5 * after, after)
        assert not first[f"momentum.{name}"].any()
    for name in (name for name in mean if "running_" in name):
        np.testing.assert_allclose(first[name], mean[name], rtol=1e-5, atol=1e-6)
    assert len(learned) > 10


@pytest.mark.parametrize(("flags", "share"), [([], 1), (["--fp16-allreduce"], 0.5)], ids=flags_id)
def test_a_node_of_four_ranks_sends_the_gradient_once(cluster, tmp_path, flags, share):
    # The bridge's end of a node's link receives what the node sends.
    counters = [Path(f"/sys/class/net/mslurm-{node}/statistics/rx_bytes") for node in ("nid3", "nid4")]
    before = [int(counter.read_text()) for counter in counters]
    srun = ["srun", "--mpi=pmix", "-N2", "-n8", "--ntasks-per-node=4", "--nodelist=nid3,nid4"]
    steps = 3
    wide = ["--no-cuda", "--model", "resnet18", "--fusion-threshold-mb", 16]
    run([*srun, TRAINER, *bench(steps, *wide, *flags)], tmp_path)
    minimum = steps * share * record(tmp_path)["model"]["gradient_bytes"]  # 2 (M - 1) / M is 1.
    for counter, start in zip(counters, before, strict=True):
        print(f"{(int(counter.read_text()) - start) / minimum:.4f} of the minimum")
        assert minimum <= int(counter.read_text()) - start <= 1.1 * minimum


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
    minimum = 2 * 1.5 * record(tmp_path)["model"]["gradient_bytes"]
    assert minimum <= int(counter.read_text()) - before <= 1.1 * minimum
