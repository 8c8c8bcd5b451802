"""Compares the loader with torchvision's training pipeline on one core, in turns.

Both read, decode, crop, resize, flip and normalise into float batches of 32.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image
from torchvision import datasets, transforms

PROGRAM = Path(__file__).parents[1] / "build/benchmarks/loader_benchmark"
BATCH = 32


def ours(split: Path, size: int, seconds: float) -> float:
    flags = [f"--benchmark_filter=load_and_normalize/{size}", f"--benchmark_min_time={seconds}s"]
    output = subprocess.check_output([str(PROGRAM), *flags, "--benchmark_format=json", str(split)])
    return float(json.loads(output)["benchmarks"][0]["items_per_second"])


def torchvision(split: Path, size: int, seconds: float) -> float:
    steps = [
        transforms.RandomResizedCrop(size),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    dataset = datasets.ImageFolder(split, transforms.Compose(steps))
    endless = torch.utils.data.RandomSampler(dataset, num_samples=10**9)
    batches = iter(torch.utils.data.DataLoader(dataset, BATCH, sampler=endless))
    next(batches)
    images, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        images += len(next(batches)[1])
    return images / elapsed


def write_mosaics(split: Path, folder: Path) -> Path:
    """Tiles the split's images into files of ImageNet's usual size, which keeps a photograph's detail."""
    tiles = datasets.ImageFolder(split)
    (folder / "mosaic").mkdir()
    for number in range(256):
        mosaic = Image.new("RGB", (500, 375))
        for cell in range(48):
            mosaic.paste(tiles[(number * 48 + cell) % len(tiles)][0], (cell % 8 * 64, cell // 8 * 64))
        mosaic.save(folder / "mosaic" / f"{number}.JPEG", quality=90)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="a folder of class folders")
    parser.add_argument("--size", type=int, choices=[64, 224], default=224)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each side in each turn")
    parser.add_argument("--mosaics", action="store_true", help="tile 64 px images into 500x375 files")
    args = parser.parse_args()

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        split = write_mosaics(args.split, Path(scratch)) if args.mosaics else args.split
        for _ in range(args.turns):
            mine, peer = (side(split, args.size, args.seconds) for side in (ours, torchvision))
            ratios.append(mine / peer)
            print(f"trainer {mine:7.0f} images/s   torchvision {peer:6.0f} images/s   {ratios[-1]:.2f}x")
    print(f"median {statistics.median(ratios):.2f}x")


if __name__ == "__main__":
    main()
