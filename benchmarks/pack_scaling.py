#!/usr/bin/env python3
"""Measures the time and memory of `trainer pack` on ever more images, in class tars and in shards."""

import argparse
import os
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

BIN = Path(__file__).resolve().parents[1] / "build" / "bin"
CLASSES = 1000


def tar_blocks(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    for name, content in files:
        header = tarfile.TarInfo(name)
        header.size = len(content)
        yield header.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def write_tar(path: Path, files: Iterable[tuple[str, bytes]]) -> None:
    with open(path, "wb") as file:
        file.writelines(tar_blocks(files))


def write_class_tars(path: Path, image: bytes, count: int) -> None:
    def class_tar(name: str) -> tuple[str, bytes]:
        return f"{name}.tar", b"".join(
            tar_blocks((f"{name}_{i}.JPEG", image) for i in range(count // CLASSES))
        )

    write_tar(path, (class_tar(f"n{label:08}") for label in range(CLASSES)))


def write_shards(path: Path, image: bytes, count: int) -> None:
    def samples(keys: range) -> Iterator[tuple[str, bytes]]:
        for key in keys:
            yield f"{key:08}.cls", str(key % CLASSES).encode()
            yield f"{key:08}.jpg", image

    path.mkdir()
    for first in range(0, count, 10_000):
        write_tar(path / f"train-{first:08}.tar", samples(range(first, min(first + 10_000, count))))


def pack(source: Path) -> tuple[float, float, float]:
    """Returns the seconds, the CPU seconds outside the kernel, and the peak megabytes."""
    os.sync()
    start = time.monotonic()
    process = subprocess.Popen([BIN / "trainer", "pack", source, f"{source}.pack"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit("trainer pack failed")
    return time.monotonic() - start, usage.ru_utime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="the JPEG that stands for every image")
    parser.add_argument("--counts", type=int, nargs="+", default=[250_000, 500_000, 1_000_000])
    arguments = parser.parse_args()
    for title, write in (("class tars", write_class_tars), ("WebDataset", write_shards)):
        for count in arguments.counts:
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder) / "source", arguments.image.read_bytes(), count)
                seconds, cpu, megabytes = pack(Path(folder) / "source")
            print(
                f"{title:12}{count:9} images {seconds:7.1f} s {cpu:7.1f} s of CPU {megabytes:6.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
