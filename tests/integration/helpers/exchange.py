"""Helpers for the tests of the gradient exchange, on CPUs and on emulated GPUs."""

import json

from harness import EMULATOR, trainer

SMALL = ["--model", "tiny", "--image-size", 16, "--threads", 1, "--fusion-threshold-mb", 0.01]
EMULATED_GPUS = {"TRAINER_CUDA_LIBRARY": EMULATOR, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}


def flags_id(flags):
    return " ".join(map(str, flags)) if isinstance(flags, list) else None


def train_flags(data, *flags, backend="cpu"):
    schedule = ["--epochs", 1, "--warmup-epochs", 0, "--log-dir", "", "--save-weights", "weights.safetensors"]
    return ["--train-dir", data / "train", "--backend", backend, *SMALL, *schedule, *flags]


def train(data, folder, *flags, ranks=2, backend="cpu", **options):
    return trainer(train_flags(data, *flags, backend=backend), folder, ranks, env=EMULATED_GPUS, **options)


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
