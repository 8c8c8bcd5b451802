"""Muon on several ranks, across jobs and in the memory plan. test_options.py compares it with PyTorch's."""

import re

import pytest
import torch
from exchange import timeline_spans
from harness import TRAINER, emulated, needs_emulator, on_both_backends, record, run
from safetensors.torch import load_file
from survival import ONE_STEP, flags, results, train

MUON = ["--optimizer", "muon", "--nesterov", "--lr", 0.01, "--head-lr-factor", 0.3, "--warmup-epochs", 0]


def assert_same_filters(first, second):
    """AdamW magnifies the rounding of the other parameters' smallest gradients."""
    states = (load_file(folder / "weights.safetensors") for folder in (first, second))
    filters = [{name: it for name, it in state.items() if it.dim() == 4} for state in states]
    torch.testing.assert_close(*filters, rtol=0, atol=2e-5)


@pytest.mark.parametrize(
    ("backend", "ranks"), [("cpu", 3), ("cpu", 10), pytest.param("cuda", 3, marks=needs_emulator)]
)
def test_ranks_that_share_the_filters_compute_what_one_does(demo_data, tmp_path, backend, ranks):
    """With ten ranks, two get no filters. In shared memory no direction would travel."""
    step = [*MUON, "--epochs", 1, "--batch-size", 120 // ranks, "--backend", backend, "--precision", "fp32"]
    step += ["--allreduce-algorithm", "library"]
    train(demo_data, tmp_path / "one", *step, "--batches-per-allreduce", ranks, env=emulated())
    train(demo_data, tmp_path, *step, "--timeline-filename", "trace.json", ranks=ranks, env=emulated())
    assert_same_filters(tmp_path / "one", tmp_path)
    for tracks in timeline_spans(tmp_path / "trace.json").values():
        assert any("Muon's directions" in span["name"] for spans in tracks.values() for span in spans)


@pytest.mark.parametrize("ranks", [2, 3, 4], ids=["alone_on_a_node", "unlike_nodes", "two_on_each_node"])
def test_nodes_end_with_the_same_weights(cluster, demo_data, tmp_path, ranks):
    step = [*MUON, "--epochs", 1, "--batch-size", 120 // ranks]
    train(demo_data, tmp_path / "one", *step, "--batches-per-allreduce", ranks)
    run(["srun", "--mpi=pmix", "-N", 2, "-n", ranks, TRAINER, *flags(demo_data, *step)], tmp_path)
    assert_same_filters(tmp_path / "one", tmp_path)
    written = record(tmp_path)
    (epoch,) = written["epochs"]
    assert written["layout"]["nodes"] == 2
    assert epoch["node_seconds"] == pytest.approx(2 * (epoch["seconds"] + epoch["val_seconds"]))


@pytest.mark.parametrize(
    ("more", "ranks"),
    [
        (["--threads", 3, "--ema", 0.5], 1),
        (["--bf16-allreduce", "--clip-grad-norm", 1], 2),
        (["--global-batch-size", 63], 3),
        (["--average-every", 1], 2),
        pytest.param(["--backend", "cuda", "--precision", "fp16"], 2, marks=needs_emulator),
    ],
    ids=["threads", "clipping", "three_ranks", "averaging", "gpus"],
)
def test_it_resumes_to_the_bit_at_every_step(demo_data, tmp_path, more, ranks):
    recipe = [*MUON, "--epochs", 2, "--start-image-size", 16, "--global-batch-size", 64, *more]
    options = {"env": emulated(), "ranks": ranks}
    train(demo_data, tmp_path / "whole", *recipe, **options)
    jobs = 1
    while train(demo_data, tmp_path, *recipe, *ONE_STEP, expect=None, **options).code == 75:
        jobs += 1
    assert jobs >= 4
    assert results(tmp_path) == results(tmp_path / "whole")


@on_both_backends
def test_with_a_frozen_backbone_it_is_adamw(demo_data, tmp_path, backend):
    train(demo_data, tmp_path, "--epochs", 1)
    head = ["--init-weights", tmp_path / "weights.safetensors", "--freeze", "backbone", "--backend", backend]
    for name in "muon", "adamw":
        train(
            demo_data,
            tmp_path / name,
            *head,
            "--epochs",
            1,
            "--optimizer",
            name,
            "--lr",
            0.01,
            env=emulated(),
        )
    assert results(tmp_path / "muon") == results(tmp_path / "adamw")


@pytest.mark.parametrize("other", ["sgd", "adamw"])
def test_a_run_cannot_leave_it(demo_data, tmp_path, other):
    train(demo_data, tmp_path, "--optimizer", "muon", "--lr", 0.01, *ONE_STEP, expect=75)
    (error,) = train(demo_data, tmp_path, "--optimizer", other, "--lr", 0.01, expect=2).errors
    assert "--optimizer was muon" in error and "--init-weights" in error


def planned_mb(data, folder, *more):
    """Returns the last limit's figure, which on GPUs is the GPU's."""
    shown = train(data, folder, "--model", "resnet50", "--lr", 0.01, "--dry-run", *more, env=emulated()).out
    return int(re.findall(r"^Memory: (\d+) MB of", shown, re.M)[-1])


@on_both_backends
def test_its_matrices_are_in_the_memory_plan(demo_data, tmp_path, backend):
    """ResNet50's filters take 90 MB, as momenta and again as directions, and their Gram matrices 4 x 20."""
    device = ["--backend", backend, "--precision", "fp32"]
    muon, adamw = (planned_mb(demo_data, tmp_path, *device, "--optimizer", it) for it in ("muon", "adamw"))
    assert 235 < muon - adamw < 275


def test_resnet50_stays_within_that_plan(demo_data, tmp_path):
    planned = planned_mb(demo_data, tmp_path, *MUON)
    train(demo_data, tmp_path, *MUON, "--model", "resnet50", *ONE_STEP, expect=75)
    assert 0.7 * planned < record(tmp_path)["peak_rss_mb"] < planned
