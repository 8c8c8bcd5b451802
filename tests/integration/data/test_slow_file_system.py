"""Runs on a file system where every open and read takes milliseconds. benchmarks/slow_file_system.py has the
speed; here reads are counted."""

import re

import pytest
from harness import EMULATOR, ROOT, TINY, TRAINER, emulated, record, run, trainer
from PIL import Image
from reports import Report
from survival import unlike_ranks

SHORT = [*TINY, "--epochs", 1, "--save-weights", "weights.safetensors"]


def slow(folder, milliseconds):
    return {
        "LD_PRELOAD": ROOT / "build/tests/libslow_file_system.so",
        "SLOW_FOLDER": folder,
        "SLOW_MILLISECONDS": milliseconds,
    }


def counts(result):
    """Returns each process's largest number of concurrent reads, and its number of stat() calls."""
    return [tuple(map(int, pair)) for pair in re.findall(r"system: (\d+) at once, (\d+) stats", result.err)]


@pytest.fixture(scope="module")
def undelayed(demo_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undelayed")
    trainer([*SHORT, "--train-dir", demo_data / "train", "--io-threads", 0], folder)
    trainer(["pack", demo_data / "train", "train.pack"], folder)
    return folder


@pytest.mark.skipif(not EMULATOR.exists(), reason="needs nvcc, cuDNN and NCCL")
@pytest.mark.parametrize(("flags", "threads"), [([], 6), (["--num-workers", 2], 2)])
def test_a_gpu_rank_decodes_on_all_its_cores(demo_data, tmp_path, flags, threads):
    work = ["--model", "tiny", "--image-size", 16, "--batch-size", 2, "--train-dir", demo_data / "train"]
    steps = ["--num-warmup-batches", 0, "--num-batches-per-iter", 1, "--num-iters", 1]
    trainer(["bench", *work, *steps, "--threads", 6, *flags], tmp_path, env=emulated())
    assert record(tmp_path)["config"]["num_workers"] == threads


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("flags", "reads"), [([], 32), (["--num-workers", 48], 48), (["--io-threads", 5], 5)]
)
def test_many_reads_are_under_way_and_change_no_bit(demo_data, undelayed, tmp_path, packed, flags, reads):
    split = undelayed / "train.pack" if packed else demo_data / "train"
    # A run that resumes ends its survey of the files before it loads any.
    trainer(
        [*SHORT, "--train-dir", split, "--time-limit", "0.01s", "--record", "first.json"], tmp_path, expect=75
    )
    result = trainer([*SHORT, "--train-dir", split, *flags], tmp_path, env=slow(split, 50))
    ((at_once, _),) = counts(result)
    assert reads / 2 < at_once <= reads == record(tmp_path)["config"]["io_threads"]
    assert (tmp_path / "weights.safetensors").read_bytes() == (undelayed / "weights.safetensors").read_bytes()


def test_packing_keeps_many_reads_under_way(demo_data, undelayed, tmp_path):
    result = trainer(["pack", demo_data / "train", "train.pack"], tmp_path, env=slow(demo_data, 50))
    assert counts(result)[0][0] > 16
    assert (tmp_path / "train.pack").read_bytes() == (undelayed / "train.pack").read_bytes()


def test_only_one_node_asks_about_every_file_before_staging(cluster, demo_data, tmp_path):
    staging = [TRAINER, *SHORT, "--train-dir", demo_data / "train", "--node-local-storage"]
    on_its_own_disk = ["bash", "-c", 'exec "$@" --root-dir "disk-$SLURM_NODEID"', "bash", *staging]
    preload = [f"{name}={value}" for name, value in slow(demo_data, 20).items()]
    found = counts(run(["srun", "--mpi=pmix", "-N3", "env", *preload, *on_its_own_disk], tmp_path))
    assert sorted(stats >= 128 for _, stats in found) == [False, False, True]
    assert all(at_once > 16 for at_once, _ in found)
    assert len(list(tmp_path.glob("disk-*/*.pack"))) == 3


def waiting_warnings(result):
    return re.findall(r"warning: waiting for data takes \d+% of a step on rank (\d+)\. (.*)", result.err)


@pytest.mark.exclusive
def test_a_rank_that_waits_for_reads_is_named_once_with_the_remedy(demo_data, undelayed, tmp_path):
    delayed = ["env", *(f"{name}={value}" for name, value in slow(undelayed, 25).items())]
    command = [TRAINER, *SHORT, "--train-dir", undelayed / "train.pack", "--epochs", 3, "--io-threads", 1]
    ((rank, remedy),) = waiting_warnings(run(unlike_ranks(command, [*delayed, *command]), tmp_path))
    assert rank == "1" and "raise --io-threads (now 1)" in remedy and "--node-local-storage" in remedy


def test_slow_decoding_gets_its_own_remedy(tmp_path):
    for name in "ab":
        (tmp_path / "train" / name).mkdir(parents=True)
        Image.effect_noise((2000, 2000), 64).save(tmp_path / "train" / name / "0.jpg")
        for copy in range(1, 8):
            (tmp_path / "train" / name / f"{copy}.jpg").hardlink_to(tmp_path / "train" / name / "0.jpg")
    result = trainer([*SHORT, "--train-dir", "train", "--epochs", 12, "--num-workers", 0], tmp_path)
    ((_, remedy),) = waiting_warnings(result)
    assert remedy.startswith("Decoding is slow") and "--num-workers" in remedy


@pytest.mark.exclusive
def test_a_run_that_is_fed_in_time_says_nothing(demo_data, tmp_path):
    heavy = ["--train-dir", demo_data / "train", "--model", "resnet18", "--image-size", 96]
    assert not waiting_warnings(trainer([*SHORT, *heavy], tmp_path))


def test_trainer_io_tells_a_slow_file_system_from_the_processors(demo_data, tmp_path):
    command = ["io", "--no-cuda", "--train-dir", demo_data / "train", "--batch-size", 8, "--io-threads", 2]
    result = trainer(command, tmp_path, ranks=2, env=slow(demo_data, 10))
    io = record(tmp_path)["io"]
    assert io["bound_by"] == "file system" and "The file system sets the pace" in result.out
    mean_bytes = sum(path.stat().st_size for path in (demo_data / "train").rglob("*.JPEG")) / 128
    for timing in io, io["reading_alone"]:
        assert timing["images"] == 64
        # A file is opened and read, so each of the four threads takes at least 20 ms for one.
        assert timing["read_seconds"]["median"] > 0.019 and timing["images_per_second"] < 4 / 0.02
        assert 1e6 * timing["megabytes_per_second"] / timing["images_per_second"] == pytest.approx(
            mean_bytes, rel=0.2
        )
    assert "Reading and loading images" in Report(tmp_path, []).stdout


def test_trainer_io_blames_decoding_for_large_images_in_the_cache(tmp_path):
    for index in range(16):
        (tmp_path / f"train/{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (3000, 3000), (index, 99, 0)).save(tmp_path / f"train/{index % 2}/{index}.png")
    trainer(["io", "--no-cuda", "--train-dir", "train", "--batch-size", 4], tmp_path)
    assert record(tmp_path)["io"]["bound_by"] == "decoding"
    (error,) = trainer(["io", "--no-cuda", "--train-dir", "train"], tmp_path, expect=2).errors
    assert "lower --batch-size" in error
