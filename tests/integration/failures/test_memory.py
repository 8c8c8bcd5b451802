"""A plan that does not fit is refused, and the batch that is offered or chosen instead does fit."""

import re

import pytest
from harness import EMULATOR, TINY, TRAINER, emulated, record, run, splits, trainer
from PIL import Image
from survival import newest_state, results, train, unlike_ranks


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


@pytest.mark.parametrize(("limit", "megabytes"), [("data", 300), ("data", 700), ("as", 2000)])
def test_a_ulimit_counts(tmp_path, limit, megabytes):
    command = ["prlimit", f"--{limit}={megabytes << 20}", TRAINER, "bench", "--no-cuda", "--batch-size", 1000]
    (error,) = run([*command, "--threads", 1], tmp_path, 2).errors
    assert "ulimit" in error


AUTO = ["--epochs", 1, "--image-size", 320, "--val-batch-size", 2, "--batch-size", "auto"]


def under_a_ulimit(data, *more):
    wide = ["--model", "resnet18", "--image-size", 128, "--num-workers", 1, "--time-limit", "0.01s"]
    return [
        "prlimit",
        f"--data={600 << 20}",
        f"--stack={8 << 20}",
        TRAINER,
        *TINY,
        *splits(data),
        *wide,
        *more,
    ]


def test_auto_starts_and_resumes_under_a_ulimit(demo_data, tmp_path):
    command = under_a_ulimit(demo_data, "--batch-size", "auto")
    for steps in (1, 2):
        run(command, tmp_path, 75)
        assert newest_state(tmp_path)["steps"] == steps
    assert 1 < newest_state(tmp_path)["deal"]["batch_size"] < 64


def test_a_ulimit_is_not_charged_for_what_is_mapped_already(demo_data, tmp_path):
    shown = run(under_a_ulimit(demo_data, "--dry-run", "--io-threads", 2), tmp_path).out
    of_the_node, of_the_process = map(int, re.findall(r"^Memory: (\d+) MB", shown, re.M))
    libraries, stacks = 120, 8 * 8  # Of two loaders of three threads, and the checkpoints' writer and lock
    assert of_the_process == of_the_node - libraries + stacks


def test_auto_is_the_largest_batch_that_fits_the_smallest_rank(demo_data, tmp_path):
    command = [TRAINER, *TINY, *splits(demo_data), *AUTO, "--memory-limit-mb"]
    run(unlike_ranks([*command, 2000], [*command, 350]), tmp_path)
    written = record(tmp_path)
    assert 2 * written["peak_rss_mb"] <= 350
    one_more = ["--batch-size", written["config"]["batch_size"] + 1, "--memory-limit-mb", 350, "--dry-run"]
    (error,) = train(demo_data, tmp_path / "more", *AUTO, *one_more, ranks=2, expect=2).errors
    assert f"the largest that fits is --batch-size {written['config']['batch_size']}," in error


def test_auto_leaves_one_step_an_epoch(demo_data, tmp_path):
    shown = train(demo_data, tmp_path, "--batch-size", "auto", "--batches-per-allreduce", 3, "--dry-run").out
    assert "1 rank(s) x 3 batch(es) x 42 " in shown


def test_auto_keeps_its_batch_when_it_resumes_with_more_memory(demo_data, tmp_path):
    tight = [*AUTO, "--memory-limit-mb", 200]
    train(demo_data, tmp_path / "undisturbed", *tight)
    train(demo_data, tmp_path, *tight, "--time-limit", "0.01s", expect=75)
    size = newest_state(tmp_path)["deal"]["batch_size"]
    roomy = [*AUTO, "--memory-limit-mb", 2000]
    assert (
        f"3 rank(s) x 1 batch(es) x {size} " in train(demo_data, tmp_path, *roomy, "--dry-run", ranks=3).out
    )
    assert "warning" not in train(demo_data, tmp_path, *roomy).err
    assert results(tmp_path) == results(tmp_path / "undisturbed")


@pytest.mark.skipif(not EMULATOR.exists(), reason="needs nvcc, cuDNN and NCCL")
def test_auto_fills_a_gpu(demo_data, tmp_path):
    # One image takes under a twentieth of the memory, so a batch that is one too large for auto still fits.
    gpu = ["--backend", "cuda", "--image-size", 1024, "--val-dir", "", "--dry-run"]

    def plan(batch, expect=0):
        return train(
            demo_data, tmp_path, *gpu, "--batch-size", batch, env=emulated(memory_mb=8000), expect=expect
        )

    shown = plan("auto").out
    size = int(re.search(r"x (\d+) \(--batch-size auto", shown)[1])
    pattern = r"Memory: (\d+) MB of (\d+) MB, the limit of the free memory"
    needed, free = map(int, re.search(pattern, shown).groups())
    assert needed <= 0.95 * free < int(re.search(pattern, plan(size + 1).out)[1])
    (error,) = plan(2 * size, expect=2).errors
    assert "the free memory of the" in error


@pytest.mark.skipif(not EMULATOR.exists(), reason="needs nvcc, cuDNN and NCCL")
def test_auto_stays_below_what_cudnn_can_index(tmp_path):
    flags = ["bench", "--backend", "cuda", "--mixed-precision", "--memory-limit-mb", 100_000, "--dry-run"]
    vast = emulated(memory_mb=500_000)
    shown = trainer([*flags, "--batch-size", "auto"], tmp_path, env=vast).out
    size = int(re.search(r"x (\d+) \(--batch-size auto", shown)[1])
    (error,) = trainer([*flags, "--batch-size", size + 1], tmp_path, env=vast, expect=2).errors
    assert "too large for cuDNN to index" in error


@pytest.mark.skipif(not EMULATOR.exists(), reason="needs nvcc, cuDNN and NCCL")
@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_a_gpu_must_also_hold_the_exchange(tmp_path, dry_run):
    flags = ["bench", *TINY, "--backend", "cuda", "--allreduce-algorithm", "hierarchical", "--num-iters", 1]
    shown = trainer([*flags, "--dry-run"], tmp_path, env=emulated()).out
    alone = int(re.search(r"Memory: (\d+) MB of \d+ MB, the limit of the free memory", shown)[1])
    tight = emulated(memory_mb=alone + 10)
    trainer([*flags, "--dry-run"], tmp_path, env=tight)
    (error,) = trainer([*flags, *dry_run], tmp_path, 2, env=tight, expect=2).errors
    assert " needs " in error


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    """Makes eight JPEGs of 24 megapixels for each split."""
    folder = tmp_path_factory.mktemp("photographs")
    Image.linear_gradient("L").resize((6000, 4000)).convert("RGB").save(folder / "photo", "JPEG")
    for number in range(16):
        file = folder / ("train" if number < 8 else "val") / "ab"[number % 2] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((folder / "photo").read_bytes() + bytes(number))
    return [*TINY, "--train-dir", folder / "train", "--val-dir", folder / "val", "--epochs", 1]


def test_the_plan_counts_decoding(photographs, tmp_path):
    (error,) = trainer([*photographs, "--memory-limit-mb", 200], tmp_path, expect=2).errors
    assert "Decoding images of up to 6000 x 4000 pixels takes" in error
    trainer([*photographs, "--memory-limit-mb", 220], tmp_path)
    assert 72 < record(tmp_path)["peak_rss_mb"] <= 220


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {"progressive": True}), ("TIFF", {"compression": "packbits"})]
)
def test_a_lack_of_memory_is_not_a_bad_image(tmp_path, kind, options):
    (tmp_path / "train/a").mkdir(parents=True)
    Image.new("RGB", (8000, 6000)).save(tmp_path / "train/a/vast.jpg", kind, **options)
    command = [TRAINER, "pack", "train", "train.pack", "--skip-bad-images", "--io-threads", 0]
    result = run(["prlimit", f"--data={120 << 20}", *command], tmp_path, 1, {"OMP_NUM_THREADS": 1})
    assert "out of memory while decoding" in result.errors[0] and "leaving it out" not in result.err
