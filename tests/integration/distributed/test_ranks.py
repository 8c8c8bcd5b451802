"""Distribution changes nothing, under mpirun and under srun."""

import shutil

import numpy as np
import pytest
from harness import TINY, TRAINER, record, run, splits, trainer
from safetensors.numpy import load_file

SHORT = [*TINY, "--epochs", 1, "--warmup-epochs", 0, "--save-weights", "weights.safetensors"]


def train(data, folder, *flags, ranks=1):
    trainer([*splits(data), *SHORT, *flags], folder, ranks)
    return folder / "weights.safetensors"


def assert_close(first, second, tolerance):
    first, second = load_file(first), load_file(second)
    assert first.keys() == second.keys()
    for name in first:
        assert np.linalg.norm(first[name] - second[name]) <= tolerance * np.linalg.norm(second[name]), name


@pytest.mark.parametrize(("ranks", "batches"), [(2, 1), (3, 1), (2, 2)])
def test_ranks_match_one_rank_that_accumulates(demo_data, tmp_path, ranks, batches):
    # An epoch is one step. The trainer itself fails a run whose ranks end an epoch with different weights.
    flags = ["--batch-size", 120 // (ranks * batches), "--epochs", 3, "--fusion-threshold-mb", 0.005]
    many = train(demo_data, tmp_path / "many", *flags, "--batches-per-allreduce", batches, ranks=ranks)
    one = train(demo_data, tmp_path / "one", *flags, "--batches-per-allreduce", ranks * batches)
    assert_close(many.with_name("checkpoint-1.safetensors"), one.with_name("checkpoint-1.safetensors"), 1e-5)
    # From the second step on, rounding can tip a ReLU, which moves the gradients by about 1e-3.
    assert_close(many, one, 1e-2)
    for ours, theirs in zip(record(many.parent)["epochs"], record(one.parent)["epochs"], strict=True):
        assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=1e-5)


@pytest.mark.parametrize(("ranks", "threads"), [(1, 3), (3, 1)])
def test_the_same_command_gives_the_same_bits(demo_data, tmp_path, ranks, threads):
    def bits(name, *flags):
        return train(demo_data, tmp_path / name, "--threads", threads, *flags, ranks=ranks).read_bytes()

    first = bits("first")
    assert bits("again") == first
    assert bits("no loader thread", "--num_workers", 0) == first
    assert bits("other seed", "--seed", 1) != first


def test_each_validation_image_counts_once(demo_data, tmp_path):
    data = shutil.copytree(demo_data, tmp_path / "data")
    annotations = data / "val/val_annotations.txt"
    lines = annotations.read_text().splitlines(keepends=True)
    annotations.write_text("".join(lines[:11]))
    for line in lines[11:]:
        (data / "val/images" / line.split()[0]).unlink()

    # With the same twelve batches a step and a rate of zero, every run validates the same model.
    results = []
    for ranks in (1, 2, 3, 4):
        flags = ["--base-lr", 0, "--batches-per-allreduce", 12 // ranks, "--val-batch-size", ranks]
        results += record(train(data, tmp_path / str(ranks), *flags, ranks=ranks).parent)["epochs"]
    for result in results:
        assert result["val_images"] == 11
        assert (result["val_top1"], result["val_top5"]) == (results[0]["val_top1"], results[0]["val_top5"])
        assert result["val_loss"] == pytest.approx(results[0]["val_loss"], rel=1e-5)


@pytest.mark.parametrize(("ranks", "discovery"), [(1, "single"), (2, "pmix")])
def test_discovery(demo_data, tmp_path, ranks, discovery):
    layout = record(train(demo_data, tmp_path, ranks=ranks).parent)["layout"]
    assert (layout["discovery"], layout["ranks"], layout["nodes"]) == (discovery, ranks, 1)
    assert [place["local_rank"] for place in layout["placement"]] == list(range(ranks))


@pytest.mark.parametrize(
    ("distribution", "places"),
    [
        ("block", [("nid1", 0), ("nid1", 1), ("nid2", 0), ("nid2", 1)]),
        ("cyclic", [("nid1", 0), ("nid2", 0), ("nid1", 1), ("nid2", 1)]),
    ],
)
def test_srun_on_two_nodes(cluster, demo_data, tmp_path, distribution, places):
    srun = ["srun", "-u", "--mpi=pmix", "-N2", "-n4", "--nodelist=nid1,nid2", "-m", distribution]
    result = run([*srun, TRAINER, *splits(demo_data), *SHORT, "--batch-size", 32], tmp_path)
    layout = record(tmp_path)["layout"]
    assert (layout["discovery"], layout["nodes"], layout["ranks"]) == ("pmix", 2, 4)
    assert [(place["host"], place["local_rank"]) for place in layout["placement"]] == places

    header, *table = [line.split() for line in result.out.splitlines()[:5]]
    assert header == ["rank", "local", "host", "cores", "threads"]
    assert [(row[2], int(row[1])) for row in table] == places
    assert "\033" not in result.out
    job = record(tmp_path)["provenance"]["slurm"]["job_id"]
    assert (tmp_path / "checkpoints" / job / "checkpoint-1.safetensors").exists()
    one = train(demo_data, tmp_path / "one", "--batch-size", 32, "--batches-per-allreduce", 4)
    assert_close(tmp_path / "weights.safetensors", one, 1e-5)


@pytest.mark.parametrize("plugin", ["none", "pmi2"])
def test_srun_without_pmix_is_refused(cluster, demo_data, tmp_path, plugin):
    result = run(["srun", f"--mpi={plugin}", "-n2", TRAINER, *splits(demo_data), *SHORT], tmp_path, expect=2)
    (error,) = result.errors
    assert "--mpi=pmix" in error
    assert not list(tmp_path.iterdir())
