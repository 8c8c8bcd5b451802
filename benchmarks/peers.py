"""Compares the trainer with Horovod, PyTorch and TensorFlow. Start it with peers.sh, on an idle machine.

The contestants take turns, a fresh process each, and ratios are taken within a round, so that a machine whose
speed drifts favours nobody.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# Keeps glibc from giving PyTorch's activations back to the kernel after every step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "40000000000"}


@dataclass(frozen=True)
class Work:
    image_size: int
    batch_size: int
    threads: int
    warmup: int
    steps: int
    model: str = "resnet50"

    def flags(self) -> list[object]:
        sizes: list[object] = [
            "--image-size",
            self.image_size,
            "--batch-size",
            self.batch_size,
            "--threads",
            self.threads,
        ]
        return sizes if self.model == "resnet50" else [*sizes, "--model", self.model]


@dataclass(frozen=True)
class Measure:
    images_per_second: float
    peak_rss_mb: float


def output_of(command: Sequence[object], env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env=os.environ | (env or {}), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def run_bench(work: Work, *flags: object, launcher: Sequence[object] = ()) -> Any:
    """Returns the run's record."""
    steps = ["--num-warmup-batches", work.warmup, "--num-batches-per-iter", work.steps, "--num-iters", 1]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "record.json"
        program = [ROOT / "build/bin/trainer", "bench", "--no-cuda", "--num-classes", 200, "--record", path]
        output_of([*launcher, *program, *work.flags(), *steps, *flags])
        return json.loads(path.read_text())


def time_trainer(work: Work, *flags: object, launcher: Sequence[object] = ()) -> Measure:
    record = run_bench(work, *flags, launcher=launcher)
    return Measure(record["throughput"]["images_per_second"], record["peak_rss_mb"])


def time_separate_jobs(work: Work, jobs: int) -> Measure:
    """A job of one thread on each core at once, which shows what the cores cost each other."""
    cores = sorted(os.sched_getaffinity(0))[:jobs]
    alone = replace(work, threads=1)
    with ThreadPoolExecutor(jobs) as pool:
        runs = list(pool.map(lambda core: time_trainer(alone, launcher=["taskset", "-c", core]), cores))
    return Measure(sum(run.images_per_second for run in runs), max(run.peak_rss_mb for run in runs))


def time_peer(work: Work, peer: str, launcher: Sequence[object] = ()) -> Measure:
    python = ROOT / ".deps/envs" / ("horovod" if peer == "horovod" else "torch") / "bin/python"
    steps = ["--warmup", work.warmup, "--steps", work.steps]
    command = [*launcher, python, ROOT / "benchmarks/peer_step.py", peer, *work.flags(), *steps]
    result = json.loads(output_of(command, {} if peer == "horovod" else KEEP_MEMORY).splitlines()[-1])
    return Measure(result["images_per_second"], result["peak_rss_mb"])


def time_framework(work: Work, name: str) -> Measure:
    """XLA sizes its thread pools by the affinity alone, so both frameworks are bound to their cores."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: work.threads]))
    program = [ROOT / ".deps/envs" / name / "bin/python", ROOT / f"benchmarks/{name}_step.py"]
    steps = ["--warmup", work.warmup, "--steps", work.steps]
    output = output_of(["taskset", "-c", cores, *program, *work.flags(), *steps], KEEP_MEMORY)
    result = json.loads(output.splitlines()[-1])
    return Measure(result["images_per_second"], result["peak_rss_mb"])


def time_fma_peak(work: Work) -> Measure:
    """The rate of a step that did a direct convolution's arithmetic at the cores' peak, and nothing else."""
    flops_per_image = run_bench(replace(work, batch_size=2, warmup=0, steps=1))["model"]["flops_per_image"]
    command = [ROOT / "build/benchmarks/kernels_benchmark", "--benchmark_filter=fma_peak"]
    options = ["--benchmark_format=json", "--benchmark_min_time=2s"]
    result = json.loads(output_of([*command, *options], {"OMP_NUM_THREADS": str(work.threads)}))
    return Measure(result["benchmarks"][0]["FLOP"] / flops_per_image, 0)


def take_turns(contestants: dict[str, Callable[[], Measure]], rounds: int) -> dict[str, list[Measure]]:
    results: dict[str, list[Measure]] = {name: [] for name in contestants}
    for index in range(rounds):
        for name in list(contestants)[:: 1 if index % 2 == 0 else -1]:
            results[name].append(contestants[name]())
            print(f"round {index + 1}, {name}: {results[name][-1]}", file=sys.stderr)
    return results


def ratios(ours: list[Measure], theirs: list[Measure]) -> list[float]:
    return [a.images_per_second / b.images_per_second for a, b in zip(ours, theirs, strict=True)]


def spread(values: list[float]) -> str:
    """The median and the range."""
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def compare(work: Work, options: argparse.Namespace) -> None:
    contestants: dict[str, Callable[[], Measure]] = {
        "Horovod": partial(time_peer, work, "horovod"),
        "tuned PyTorch": partial(time_peer, work, "channels_last"),
        "trainer": partial(time_trainer, work),
        "TensorFlow": partial(time_framework, work, "tensorflow"),
        "trainer, one thread": partial(time_trainer, replace(work, threads=1, warmup=1)),
        "trainer, a separate job on each core": partial(
            time_separate_jobs, replace(work, warmup=1), work.threads
        ),
        "FMA peak": partial(time_fma_peak, work),
    }
    if work.model != "resnet50":
        contestants = {name: contestants[name] for name in ("tuned PyTorch", "trainer")}
    if options.bf16:
        contestants["trainer, bf16"] = partial(time_trainer, work, "--precision", "bf16")
        contestants["tuned PyTorch, bf16 autocast"] = partial(time_peer, work, "autocast")
    if options.jax:
        contestants["JAX"] = partial(time_framework, work, "jax")
    if options.data:
        contestants["trainer, real images"] = partial(
            time_trainer, work, "--train-dir", options.data / "train"
        )
    for flags in options.also:
        contestants[f"trainer {flags}"] = partial(time_trainer, work, *flags.split())
    results = take_turns(contestants, options.rounds)

    print(
        f"\n{work.image_size} px, batch {work.batch_size}, {work.threads} threads, {options.rounds} rounds\n"
    )
    print("| | Images/s | The trainer is this much faster | Peak MB |\n|---|---|---|---|")
    for name, measures in results.items():
        rate = spread([measure.images_per_second for measure in measures])
        peak = statistics.median(measure.peak_rss_mb for measure in measures)
        print(
            f"| {name} | {rate} | {spread(ratios(results['trainer'], measures))} | {peak:.0f} |", flush=True
        )
    if options.bf16:
        for other in ("trainer", "tuned PyTorch, bf16 autocast"):
            print(f"bf16 against {other}: {spread(ratios(results['trainer, bf16'], results[other]))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", choices=[224, 64], default=[224, 64])
    parser.add_argument("--model", default="resnet50", help="any other is timed only beside tuned PyTorch")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--data", type=Path, help="a data set of at most 200 classes, to time real images too"
    )
    parser.add_argument("--bf16", action="store_true", help="time bf16 too, beside PyTorch's autocast")
    parser.add_argument("--jax", action="store_true", help="time JAX too, which takes minutes a round")
    parser.add_argument("--also", action="append", default=[], help="time the trainer with these flags too")
    options = parser.parse_args()
    for size in options.sizes:
        batch_size, steps = (32, 2) if size == 224 else (128, 4)
        compare(Work(size, batch_size, options.threads, warmup=2, steps=steps, model=options.model), options)


if __name__ == "__main__":
    main()
