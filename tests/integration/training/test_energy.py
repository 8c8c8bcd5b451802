"""Energy, against mock counters of known power, and the share of peak."""

import threading
import time
from contextlib import contextmanager

import pytest
from harness import ROOT, TINY, TRAINER, emulated, needs_emulator, record, run, splits, trainer
from reports import Report

# A counter that is 100 ms stale at either end stays within this.
TOLERANCE = 0.12
NVML = {"LD_LIBRARY_PATH": ROOT / "build/tests/nvml"}
SCREEN = ["screen", *TINY, "--duration", "2s", "--link-mb", 0, "--tolerance", "95%"]


@contextmanager
def counters(sysfs, cray=None, rapl=None, frozen=False):
    """Keeps counters in `sysfs` going. `rapl` maps a zone to its name and watts; each wraps in 1.3 s."""

    def replace(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(f"{text}\n")
        path.with_suffix(".new").replace(path)

    def update():
        now = 1 if frozen else time.monotonic()
        if cray:
            replace(sysfs / "cray/pm_counters/energy", f"{int(cray * now)} J {int(1e6 * now)} us")
        for zone, (_, watts) in (rapl or {}).items():
            replace(sysfs / "class/powercap" / zone / "energy_uj", int(1e6 * watts * (now % 1.3)))

    def keep_going():
        while not stop.wait(0.01):
            update()

    for zone, (name, watts) in (rapl or {}).items():
        replace(sysfs / "class/powercap" / zone / "name", name)
        replace(sysfs / "class/powercap" / zone / "max_energy_range_uj", int(1.3e6 * watts))
    update()
    stop = threading.Event()
    thread = threading.Thread(target=keep_going)
    thread.start()
    try:
        yield {"TRAINER_SYSFS": sysfs}
    finally:
        stop.set()
        thread.join()


TWO_SOCKETS = {
    "intel-rapl:0": ("package-0", 200),
    "intel-rapl:0:0": ("core", 150),
    "intel-rapl:0:1": ("dram", 30),
    "intel-rapl:1": ("package-1", 170),
    "intel-rapl:2": ("psys", 900),
    "intel-rapl-mmio:0": ("package-0", 200),
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Returns the flags of a benchmark that takes about three seconds on one rank of this machine."""
    folder = tmp_path_factory.mktemp("pace")
    trainer(["bench", *TINY], folder)
    steps = 3 / record(folder)["throughput"]["step_seconds"]["median"]
    return ["bench", *TINY, "--num-iters", 1, "--num-batches-per-iter", int(steps)]


@pytest.mark.exclusive
def test_rapl_is_summed_across_wraps_and_once_for_all_ranks_of_a_node(tmp_path, bench):
    with counters(tmp_path / "sys", rapl=TWO_SOCKETS) as env:
        result = trainer(bench, tmp_path, ranks=2, env=env)
    run_record = record(tmp_path)
    energy, throughput = run_record["energy"], run_record["throughput"]
    assert (energy["source"], energy["covers"]) == ("rapl", "CPU packages, DRAM")
    assert energy["seconds"] > 1.3
    assert energy["mean_watts"] == pytest.approx(400, rel=TOLERANCE)
    assert energy["joules"] == pytest.approx(
        400 * throughput["timed_steps"] * throughput["step_seconds"]["mean"], rel=TOLERANCE
    )
    assert energy["joules_per_image"] == pytest.approx(400 / throughput["images_per_second"], rel=TOLERANCE)
    assert "J an image" in result.out and "from rapl" in result.out
    assert float(Report(tmp_path, []).column("mean_watts")[0]) == pytest.approx(energy["mean_watts"])


@pytest.mark.exclusive
def test_crays_counter_comes_first_and_counts_each_node_once(cluster, tmp_path):
    with counters(tmp_path / "sys", cray=700, rapl=TWO_SOCKETS) as env:
        run(["srun", "--mpi=pmix", "-N", 2, "--ntasks-per-node", 2, TRAINER, *SCREEN], tmp_path, env=env)
    result = record(tmp_path)
    assert (result["energy"]["source"], result["energy"]["covers"]) == ("cray", "whole nodes")
    assert result["energy"]["mean_watts"] == pytest.approx(1400, rel=TOLERANCE)
    assert [node["mean_watts"] for node in result["nodes"]] == pytest.approx([700, 700], rel=TOLERANCE)


def test_a_sum_that_would_lack_a_node_is_not_given(cluster, tmp_path):
    only_nid1 = ["bash", "-c", '[[ $SLURMD_NODENAME == nid1 ]] || unset TRAINER_SYSFS; exec "$@"', "bash"]
    with counters(tmp_path / "sys", cray=700) as env:
        result = run(
            ["srun", "--mpi=pmix", "-w", "nid1,nid2", "-N", 2, *only_nid1, TRAINER, "bench", *TINY],
            tmp_path,
            env=env,
        )
    assert "energy" not in record(tmp_path) and "Energy: not measured" in result.out


@pytest.mark.parametrize("fault", ["missing", "frozen", "unreadable"])
def test_without_a_source_nothing_is_estimated(tmp_path, fault):
    with counters(
        tmp_path / "sys", rapl=None if fault == "missing" else TWO_SOCKETS, frozen=fault == "frozen"
    ) as env:
        if fault == "unreadable":
            zone = tmp_path / "sys/class/powercap/intel-rapl:3"
            (zone / "energy_uj").mkdir(parents=True)
            (zone / "name").write_text("package-3\n")
        result = trainer(["bench", *TINY], tmp_path, env=env)
    assert "energy" not in record(tmp_path) and "Energy: not measured" in result.out


def test_every_command_with_a_record_has_energy(tmp_path, demo_data):
    training = [*TINY, *splits(demo_data), "--save-weights", tmp_path / "weights"]
    commands = {
        "train": [*training, "--epochs", 6, "--image-size", 128],
        "eval": [
            "--no-cuda",
            "--weights",
            tmp_path / "weights",
            "--val-dir",
            demo_data / "train",
            "--image-size",
            512,
        ],
        "io": ["--no-cuda", "--train-dir", demo_data / "train", "--batch-size", 8, "--io-threads", 4],
        "allreduce": ["--no-cuda", "--model", "resnet18", "--num-iters", 5],
    }
    slow_reads = {
        "LD_PRELOAD": ROOT / "build/tests/libslow_file_system.so",
        "SLOW_FOLDER": demo_data,
        "SLOW_MILLISECONDS": 30,
    }
    with counters(tmp_path / "sys", cray=1e6) as env:
        for command, flags in commands.items():
            trainer(
                [command, *flags],
                tmp_path / command,
                ranks=2,
                env=env | (slow_reads if command == "io" else {}),
            )
            assert record(tmp_path / command)["energy"]["joules"] > 0
    energy = record(tmp_path / "train")["energy"]
    assert energy["kwh_to_solution"] == pytest.approx(energy["joules_per_image"] * 6 * 128 / 3.6e6)


ON_GPUS = [
    "bench",
    "--model",
    "tiny",
    "--image-size",
    32,
    "--batch-size",
    4,
    "--num-warmup-batches",
    1,
    "--num-iters",
    1,
]


@needs_emulator
def test_nvml_counts_each_ranks_gpu_and_adds_to_rapl(tmp_path):
    trainer(ON_GPUS, tmp_path / "alone", ranks=2, env=emulated() | NVML)
    energy = record(tmp_path / "alone")["energy"]
    assert (energy["source"], energy["covers"]) == ("nvml", "GPUs")
    assert energy["mean_watts"] == pytest.approx(500, rel=0.05)

    with counters(tmp_path / "sys", rapl=TWO_SOCKETS) as env:
        trainer(ON_GPUS, tmp_path / "both", env=emulated() | NVML | env)
    assert record(tmp_path / "both")["energy"]["covers"] == "GPUs, CPU packages, DRAM"

    trainer(ON_GPUS, tmp_path / "old", env=emulated() | NVML | {"TRAINER_NVML_UNSUPPORTED": 1})
    assert "energy" not in record(tmp_path / "old")


@needs_emulator
@pytest.mark.parametrize(("precision", "tflops"), [("fp32", 19.5), ("tf32", 156), ("bf16", 312)])
def test_an_a100s_peak_is_that_of_its_data_sheet(tmp_path, precision, tflops):
    trainer([*ON_GPUS, "--num-batches-per-iter", 1, "--precision", precision], tmp_path, env=emulated())
    throughput = record(tmp_path)["throughput"]
    assert throughput["peak_flops_per_second"] == pytest.approx(tflops * 1e12, rel=0.002)


def test_the_share_of_a_measured_or_given_peak_reaches_the_log_the_record_and_the_report(tmp_path):
    assert "TFLOP/s (measured)" in trainer(["bench", *TINY], tmp_path / "measured").out
    assert 0 < record(tmp_path / "measured")["throughput"]["share_of_peak"] < 1

    assert "of 3 TFLOP/s (given)" in trainer(["bench", *TINY, "--peak-tflops", 1.5], tmp_path, ranks=2).out
    throughput = record(tmp_path)["throughput"]
    assert throughput["share_of_peak"] == pytest.approx(throughput["flops_per_second"] / 3e12)
    assert Report(tmp_path / "measured", []).finding("Share of peak")
