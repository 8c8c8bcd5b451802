"""Helpers for the tests of the gradient exchange, on CPUs and on emulated GPUs."""

import json

import numpy as np
from harness import EMULATOR, ROOT, trainer
from safetensors.numpy import load_file

SMALL = ["--model", "tiny", "--image-size", 16, "--threads", 1, "--fusion-threshold-mb", 0.01]
EMULATED_GPUS = {"TRAINER_CUDA_LIBRARY": EMULATOR, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
FAULTY_NETWORK = ROOT / "build/tests/libfaulty_network.so"
FAULT_ON_RANK_1 = f'[ "$SLURM_PROCID" = 0 ] || export LD_PRELOAD={FAULTY_NETWORK}; exec "$@"'
TWO_NODES_WITH_A_FAULTY_LINK = ["srun", "--mpi=pmix", "-N2", "sh", "-c", FAULT_ON_RANK_1, "sh"]


def flags_id(flags):
    return " ".join(map(str, flags)) if isinstance(flags, list) else None


def train_flags(data, *flags, backend="cpu"):
    schedule = ["--epochs", 1, "--warmup-epochs", 0, "--log-dir", "", "--save-weights", "weights.safetensors"]
    return ["--train-dir", data / "train", "--backend", backend, *SMALL, *schedule, *flags]


def train(data, folder, *flags, ranks=2, backend="cpu", **options):
    return trainer(train_flags(data, *flags, backend=backend), folder, ranks, env=EMULATED_GPUS, **options)


def distance(first, second):
    """Returns the largest relative difference of a tensor, momentum included, between two checkpoints."""
    first, second = (load_file(max(folder.glob("checkpoint-*"))) for folder in (first, second))
    return max(np.linalg.norm(first[name] - value) / np.linalg.norm(value) for name, value in second.items())


def bench_steps(steps):
    return ["--num-warmup-batches", 0, "--num-batches-per-iter", steps, "--num-iters", 1]


def bench(steps, *flags):
    return ["bench", *SMALL, "--batch-size", 4, *bench_steps(steps), *flags]


def timeline_spans(path):
    """Returns a timeline's spans, keyed by the rank's name and then the track's."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["name"], e.get("tid", e["pid"])): e["args"]["name"] for e in events if e["ph"] == "M"}
    found = {}
    for event in events:
        if event["ph"] == "X":
            rank = found.setdefault(names["process_name", event["pid"]], {})
            rank.setdefault(names["thread_name", event["tid"]], []).append(event)
    return found
