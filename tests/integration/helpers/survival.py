"""Helpers for the tests of stopping, resuming and stalling."""

import contextlib
import json
import os
import signal
from pathlib import Path

from harness import TINY, TRAINER, mpirun, splits, start, trainer, wait_until
from safetensors import safe_open

FOREVER = ["--epochs", 10_000, "--keep-checkpoints", 2]
ONE_STEP = ["--time-limit", "0.01s"]
EVERY_STEP = ["--checkpoint-minutes", 1e-9]


def flags(data, *more):
    return [*TINY, *splits(data), "--save-weights", "weights.safetensors", "--log-dir", "", *more]


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def train(data, folder, *more, **options):
    return trainer(flags(data, *more), folder, **options)


def state(checkpoint):
    with safe_open(checkpoint, "numpy") as file:
        return json.loads(file.metadata()["checkpoint_state"])


def newest_state(folder):
    states = [state(path) for path in folder.glob("checkpoint-*.safetensors")]
    return max(states, key=lambda found: (found["steps"], len(found["epochs"])), default=None)


def results(folder):
    """Returns a run's weights and its epochs' results, without the timings."""
    untimed = dict.fromkeys(["seconds", "validation_seconds", "node_seconds"], 0)
    epochs = [epoch | untimed for epoch in newest_state(folder)["epochs"]]
    return weights(folder), epochs


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*checkpoint-*")}


def rank_pids(folder):
    """Returns the pid of each trainer that runs in `folder`, keyed by rank."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder and (process / "exe").readlink() == TRAINER:
                entries = (process / "environ").read_text(errors="replace").split("\0")
                ranks = [entry.split("=")[1] for entry in entries if entry.startswith("PMIX_RANK=")]
                found[int(ranks[0]) if ranks else 0] = int(process.name)
    return found


def signal_rank(folder, rank, number):
    os.kill(wait_until(lambda: rank_pids(folder).get(rank)), number)


def wait_for_training(folder):
    wait_until(lambda: list(folder.glob("checkpoint-*")))


@contextlib.contextmanager
def running(command, folder):
    """Starts `command`, and on leaving ends all of its ranks, even a stopped one."""
    process = start(command, folder)
    try:
        yield process
    finally:
        for pid in rank_pids(folder).values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.terminate()
        process.wait()


def training(data, folder, *more, ranks=1):
    return running([*mpirun(ranks), TRAINER, *flags(data, *more)], folder)


def unlike_ranks(*commands):
    """Returns an mpirun command that starts one rank with each of `commands`."""
    words = [*mpirun(2)[:1], "--oversubscribe", "--bind-to", "none"]
    for command in commands:
        words += ["-n", 1, *command, ":"]
    return words[:-1]


def large_split(data, folder, images):
    """Makes a split of many hard links with the classes of `data`, and returns its last image."""
    classes = sorted(path.name for path in (data / "train").iterdir())
    for name in classes:
        (folder / name).mkdir(parents=True)
        # The bytes after its end keep it from being a copy of another split's image.
        source = folder / name / ".source"
        source.write_bytes(next((data / "train" / name).rglob("*.JPEG")).read_bytes() + folder.name.encode())
        for number in range(images // len(classes)):
            last = folder / name / f"{number:06}.JPEG"
            last.hardlink_to(source)
    return last


def spoil(image):
    image.unlink()  # It may be a hard link.
    image.write_bytes(b"not an image")
