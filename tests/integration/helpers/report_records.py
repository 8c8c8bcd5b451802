"""Made-up run records for testing scaling-report. None of their speeds was measured.

As a program, `report_records.py FOLDER NODES` writes 1,000 records of a sweep up to that many nodes.
"""

import itertools
import json
import math
import random
import sys
from pathlib import Path


def record(nodes=1, ranks=1, threads=1, speed=10.0, *, batch=None, shares=None, slow_host=None, **changes):
    """A full bench record of a weak sweep at 2 images a core. `config__model="x"` changes config.model."""
    batch = batch or 2 * threads
    step = batch * ranks / speed
    shares = {"data_wait": 0.0, "communication": 0.0, "optimizer": 0.02, **(shares or {})}
    compute = step * (1 - sum(shares.values()))
    hosts = [f"nid{rank * nodes // ranks:05}" for rank in range(ranks)]
    result = {
        "schema": 1,
        "command": "bench",
        "status": "completed",
        "started_at": "2026-03-01T09:00:00Z",
        "config": {
            "model": "resnet50",
            "image_size": 224,
            "num_classes": 200,
            "precision": "bf16",
            "batch_size": batch,
            "batches_per_allreduce": 1,
            "global_batch_size": batch * ranks,
            "scaling": "weak",
            "train_dir": "",
        },
        "layout": {
            "backend": "cpu",
            "nodes": nodes,
            "ranks": ranks,
            "threads_per_rank": threads,
            "oversubscribed": False,
            "emulated": False,
            "placement": [
                {
                    "rank": rank,
                    "local_rank": rank % (ranks // nodes),
                    "host": host,
                    "cpus": "0",
                    "threads": threads,
                }
                for rank, host in enumerate(hosts)
            ],
        },
        "throughput": {"images_per_second": speed, "timed_steps": 20, "step_seconds": {"mean": step}},
        "phase_seconds": {
            "forward": compute / 3,
            "backward": compute * 2 / 3,
            **{phase: step * share for phase, share in shares.items()},
        },
        "ranks": [
            {
                "rank": rank,
                "host": host,
                "compute_seconds": compute * (1.18 if host == slow_host else 1),
                "peak_rss_mb": 900,
            }
            for rank, host in enumerate(hosts)
        ],
        "provenance": {
            "version": "0.1.0",
            "commit": "0123abc",
            "compiler": "GCC 14.2",
            "libraries": {"oneDNN": "3.13", "MPI": "MPICH 4.2"},
            "cpu": "Fixture CPU 96-Core",
            "instruction_set": "avx512_bf16",
            "command_line": ["trainer", "bench", "--batch-size", str(batch)],
            "modules": ["gcc/14", "trainer/0.1.0"],
            "slurm": {"job_id": "4711", "job_name": "sweep", "cluster": "fixture", "partition": "workq"},
        },
    }
    for path, value in changes.items():
        *parents, name = path.split("__")
        target = result
        for parent in parents:
            target = target[parent]
        target[name] = value
    return result


def node_sweep(doublings=11, repeats=3):
    """1, 2, 4 ... nodes of 8 x 24 whose communication grows with the logarithm, and one slow node."""
    noise = random.Random(1)
    for power in range(doublings + 1):
        nodes = 2**power
        communication = 0.012 + 0.02 * power + 0.00005 * nodes
        step = 0.82 + communication
        for _ in range(repeats):
            speed = 384 * nodes / step * noise.uniform(0.985, 1.015)
            yield record(
                nodes,
                8 * nodes,
                24,
                speed,
                shares={"communication": communication / step},
                slow_host="nid01500",
            )


def one_node_sweep(repeats=3):
    """1, 2, 4 ... 192 threads of one rank, then the other splits of the node."""
    noise = random.Random(2)
    layouts = [(1, threads) for threads in (1, 2, 4, 8, 16, 32, 64, 128, 192)] + [(2, 96), (4, 48), (16, 12)]
    for ranks, threads in layouts:
        shares = {"communication": 0.01 * (ranks - 1)}
        per_core = 3.1 * (1 - sum(shares.values())) / (1 + threads / 300 + ranks * threads / 1000)
        for _ in range(repeats):
            yield record(
                1, ranks, threads, per_core * ranks * threads * noise.uniform(0.98, 1.02), shares=shares
            )


def training(nodes, epochs, **changes):
    history = [
        {
            "epoch": epoch,
            "seconds": 200 / nodes,
            "train_loss": 1 + 4 * math.exp(-epoch / (5 + nodes)),
            "train_top1": 0.7 * (1 - math.exp(-epoch / (6 + nodes))),
            "val_loss": 1.6 + 3.3 * math.exp(-epoch / (5 + nodes)),
            "val_top1": 0.58 * (1 - math.exp(-epoch / (5 + nodes))),
        }
        for epoch in range(1, epochs + 1)
    ]
    shares = {"data_wait": 0.04 * nodes, "communication": 0.02}
    return record(
        nodes,
        4 * nodes,
        48,
        500 * nodes * (1 - 0.04 * nodes),
        batch=256,
        shares=shares,
        command="train",
        epochs=history,
        data={"train_images": 100_000},
        config__train_dir="/data/tiny/train",
        **changes,
    )


def allreduce(nodes, seconds, size=1e8, **changes):
    """Of `trainer allreduce`, with a rank a node."""
    row = {"bytes": size, "seconds": seconds, "bus_bytes_per_second": size * 2 * (1 - 1 / nodes) / seconds}
    return record(
        nodes, nodes, command="allreduce", throughput=None, allreduce=[row], **{"config": {}} | changes
    )


def on_hosts(content, *hosts):
    """Moves a record of one rank a node to those hosts."""
    for entries in content["layout"]["placement"], content["ranks"]:
        for entry, host in zip(entries, hosts, strict=True):
            entry["host"] = host
    return content


def with_energy(content, watts):
    speed = content["throughput"]["images_per_second"]
    energy = {
        "mean_watts": watts,
        "joules_per_image": watts / speed,
        "source": "cray",
        "covers": "whole nodes",
    }
    return content | {"energy": energy}


def io(speed, **changes):
    result = {
        "images_per_second": speed,
        "megabytes_per_second": speed / 10,
        "reading_alone": {"megabytes_per_second": speed / 9},
        "read_seconds": {"median": 0.004, "p99": 0.03},
        "bound_by": "file system",
    }
    config = {"train_dir": "/data/train", "batch_size": 32, "io_threads": 32}
    return record(command="io", throughput=None, config=config, io=result, **changes)


def screen(nodes, faults=None, speed=480, **changes):
    """Of an hour's `trainer screen` on nodes of 8 x 24.

    `faults` maps a node's index to slow, throttles, link, wrong or hung.
    """
    noise = random.Random(3)
    hardware = "Fixture CPU 96-Core, 8 x 24 threads, bf16"
    results = []
    for index in range(nodes):
        fault = (faults or {}).get(index)
        own = noise.gauss(1, 0.015) * (0.7 if fault == "slow" else 1)
        late = 0.6 if fault == "throttles" else 1
        node = {
            "host": f"nid{index:05}",
            "hardware": hardware,
            "verdict": {None: "ok", "wrong": "wrong", "hung": "hung"}.get(fault, "slow"),
            "reason": f"a made-up fault: {fault}" if fault else "",
            "images_per_second": 0,
        }
        if fault != "hung":
            node |= {
                "images_per_second": speed * own,
                "images_per_second_over_time": [
                    speed * own * noise.gauss(1, 0.005) * (late if span > 12 else 1) for span in range(20)
                ],
                "against_peers": own,
                "end_over_start": late,
                "link_bytes_per_second": 6e9 if fault == "link" else noise.gauss(22e9, 6e8),
            }
        results.append(node)
    summary = {
        "hardware": [{"name": hardware, "images_per_second_per_rank": speed / 8}],
        "link_bytes_per_second": 22e9,
    }
    content = record(
        nodes, 8 * nodes, 24, command="screen", throughput=None, config__duration=3600, **changes
    )
    return content | {"nodes": results, "screen": summary, "ranks": []}


def save(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(records):
        (folder / f"run-{index:04}.json").write_text(json.dumps(content))
    return folder


if __name__ == "__main__":
    sweep = [*one_node_sweep(1), *node_sweep(int(math.log2(int(sys.argv[2]))), 1)]
    save(Path(sys.argv[1]), itertools.islice(itertools.cycle(sweep), 1000))
