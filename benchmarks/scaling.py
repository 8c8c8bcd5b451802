"""Weak scaling from one node to two beside Horovod, and the allreduce on its own. Start it with scaling.sh.

The nodes are those of tests/mini-slurm, joined by real TCP, and each rank is pinned to a core of its own.
As in peers.py, the contestants take turns and ratios are taken within a round.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from peers import (
    ROOT,
    Measure,
    Work,
    output_of,
    ratios,
    spread,
    take_turns,
    time_peer,
    time_separate_jobs,
    time_trainer,
)

NODES = ["nid1", "nid2"]
WORK = Work(image_size=64, batch_size=32, threads=1, warmup=2, steps=10)
CONGESTION_CONTROL = "/proc/sys/net/ipv4/tcp_congestion_control"
HOROVODS_WORK = replace(WORK, warmup=2, steps=4)


def srun(nodes: int, ranks: int, plugin: str = "pmix") -> list[object]:
    """The cluster binds nothing, so each rank pins itself."""
    cores = " ".join(map(str, sorted(os.sched_getaffinity(0))))
    pin = f'cores=({cores}); exec taskset -c "${{cores[SLURM_PROCID]}}" "$@"'
    place = ["-N", nodes, "-n", ranks, "--nodelist", ",".join(NODES[:nodes]), "--mem=0"]
    return ["srun", f"--mpi={plugin}", "--kill-on-bad-exit", *place, "bash", "-c", pin, "bash"]


@contextmanager
def gigabit_links() -> Iterator[None]:
    def qdisc(node: str, action: str, *rest: str) -> None:
        output_of(["tc", "-n", f"mslurm-{node}", "qdisc", action, "dev", "eth0", "root", *rest])

    for node in NODES:
        qdisc(node, "replace", "tbf", "rate", "1gbit", "burst", "256kb", "latency", "50ms")
    try:
        yield
    finally:
        for node in NODES:
            qdisc(node, "delete")


@contextmanager
def reno_for_bbr() -> Iterator[None]:
    """BBR paces packets with timers, which are dear in a virtual machine."""

    def choose(algorithm: str) -> None:
        for node in NODES:
            write = f"echo {algorithm} >{CONGESTION_CONTROL}"
            output_of(["ip", "netns", "exec", f"mslurm-{node}", "sh", "-c", write])

    choose("reno")
    try:
        yield
    finally:
        choose("bbr")


def at_a_gigabit(*flags: object) -> Measure:
    with gigabit_links():
        return time_trainer(WORK, *flags, launcher=srun(2, 2))


def compare_scaling(rounds: int, with_horovod: bool) -> None:
    contestants: dict[str, Callable[[], Measure]] = {
        "trainer, two nodes": partial(time_trainer, WORK, launcher=srun(2, 2)),
        "trainer, two ranks of one node": partial(time_trainer, WORK, launcher=srun(1, 2)),
        "trainer, one node": partial(time_trainer, WORK, launcher=srun(1, 1)),
        "trainer, two nodes at 1 Gbit/s, `--fp16-allreduce`": partial(at_a_gigabit, "--fp16-allreduce"),
        "trainer, two separate jobs": partial(time_separate_jobs, WORK, 2),
    }
    if with_horovod:
        contestants["Horovod, two nodes"] = partial(time_peer, HOROVODS_WORK, "horovod", srun(2, 2, "pmi2"))
        contestants["Horovod, one node"] = partial(time_peer, HOROVODS_WORK, "horovod", srun(1, 1, "pmi2"))
    results = take_turns(contestants, rounds)

    print(f"\n{WORK.image_size} px, batch {WORK.batch_size} and one core a rank, {rounds} rounds\n")
    print("| | Images/s | Efficiency |\n|---|---|---|")
    for name, measures in results.items():
        alone = results[name.split(",")[0] + ", one node"]
        efficiency = "" if measures is alone else spread([ratio / 2 for ratio in ratios(measures, alone)])
        print(f"| {name} | {spread([measure.images_per_second for measure in measures])} | {efficiency} |")
    if with_horovod:
        lead = ratios(results["trainer, two nodes"], results["Horovod, two nodes"])
        print(f"\nOn two nodes the trainer is {spread(lead)} times as fast as Horovod.", flush=True)


def allreduce_milliseconds(nodes: int, *flags: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "record.json"
        program = [ROOT / "build/bin/trainer", "allreduce", "--no-cuda", "--record", path]
        output_of([*srun(nodes, 2), *program, *flags])
        return 1e3 * float(json.loads(path.read_text())["allreduce"][-1]["seconds"])


def compare_algorithms() -> None:
    columns = [(wire, algorithm) for wire in ("fp32", "fp16") for algorithm in ("hierarchical", "library")]
    print("\nMilliseconds to sum all of ResNet50's buckets on two ranks\n")
    print(f"| Link | {' | '.join(map(', '.join, columns))} |\n|---{'|---' * len(columns)}|")
    links: list[tuple[str, int, Callable[[], AbstractContextManager[None]]]] = [
        ("Shared memory", 1, nullcontext),
        ("TCP", 2, nullcontext),
        ("TCP at 1 Gbit/s", 2, gigabit_links),
    ]
    if Path(CONGESTION_CONTROL).read_text().strip() == "bbr":
        links.insert(2, ("TCP with Reno in place of BBR", 2, reno_for_bbr))
    for link, nodes, setting in links:
        cells = []
        for wire, algorithm in columns:
            flags = ["--allreduce-algorithm", algorithm, "--num-iters", 1 if setting is gigabit_links else 7]
            with setting():
                cells.append(allreduce_milliseconds(nodes, *flags, *["--fp16-allreduce"] * (wire == "fp16")))
        print(f"| {link} | {' | '.join(f'{cell:.0f}' for cell in cells)} |", flush=True)


def compare_accuracy(data: Path, seeds: list[int], epochs: list[int], optimizer: str) -> None:
    """Trains on one node, and on two at 1 Gbit/s that share its batch and send only averages."""
    recipe = ["--config", "tiny-imagenet-fast", "--image-size", 64, "--global-batch-size", 128]
    recipe += ["--optimizer", optimizer, "--head-lr-factor", 1]
    recipe += ["--lr", 0.003, "--wd", 0.1] if optimizer == "adamw" else ["--lr", 0.1, "--wd", 5e-4]
    flags = [*recipe, "--no-cuda", "--threads", 1]
    by_nodes = {
        1: ["--epochs", epochs[0]],
        2: ["--epochs", epochs[1], "--average-every", 32, "--outer-momentum", 0.5],
    }
    print(f"\n| Seed | Nodes | Seconds | Top-1 | Validation loss |\n{'|---' * 5}|")
    for seed, nodes in product(seeds, by_nodes):
        with tempfile.TemporaryDirectory() as folder, gigabit_links():
            path = Path(folder) / "record.json"
            outputs = [
                "--record",
                path,
                "--log-dir",
                "",
                "--checkpoint-format",
                f"{folder}/{{epoch}}.safetensors",
            ]
            program = [ROOT / "build/bin/trainer", "--train-dir", data / "train", "--val-dir", data / "val"]
            output_of([*srun(nodes, nodes), *program, *flags, *outputs, "--seed", seed, *by_nodes[nodes]])
            record = json.loads(path.read_text())
        last = record["epochs"][-1]
        scores = f"{100 * last['val_top1']:.1f} | {last['val_loss']:.3f}"
        print(f"| {seed} | {nodes} | {record['wall_seconds']:.0f} | {scores} |", flush=True)


def main() -> None:
    parts = ["trainer", "horovod", "allreduce"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--skip", nargs="+", choices=parts, default=[], help="Horovod needs the trainer's runs"
    )
    parser.add_argument("--data", type=Path, help="only train on DATA/train and DATA/val, over a slow link")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--epochs", type=int, nargs=2, default=[8, 9], help="on one node, and on two")
    parser.add_argument("--optimizer", choices=["sgd", "adamw"], default="sgd")
    options = parser.parse_args()
    if "MINI_SLURM_DIR" not in os.environ or len(os.sched_getaffinity(0)) < 2:
        sys.exit("needs two cores and the test cluster; start it with scaling.sh")
    if options.data:
        compare_accuracy(options.data.resolve(), options.seeds, options.epochs, options.optimizer)
        return
    if "trainer" not in options.skip:
        compare_scaling(options.rounds, with_horovod="horovod" not in options.skip)
    if "allreduce" not in options.skip:
        compare_algorithms()


if __name__ == "__main__":
    main()
