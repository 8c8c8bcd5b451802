#!/usr/bin/env python3
"""Checks the include order of src/, the size of its folders, and where third-party headers are used.

Usage: check_layout.py [SRC]. It prints one line for each fault, and exits with 1 if there is any.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

# Each row lists the subfolders of one folder. An entry may include only from the entries before it.
# "." stands for the folder's own files, and entries joined by "=" may include from each other.
# A folder without a row has no subfolders.
INCLUDE_ORDER = {
    ".": "support model launch config record data backend comm measure weights checkpoint report engine "
    "train tools cli .",
    "data": "images storage archives .",
    "backend": ". conformance cpu cuda",
    "backend/cpu": "runtime gemm stream conv layers .",
    "backend/cpu/conv": "grouped=.",
    "backend/cuda": "kernels=conv=muon=.",
    "comm": ". sync mpi nccl",
    "engine": "gpu .",
    "train": "observers .",
    "tools": ". doctor inference screen supervise accept sweep",
    "cli": ". manual",
    "report": "records analysis render .",
}
# These folders may include only from the listed ones, although more come before them.
INCLUDES_ONLY = {"report": "support model config record"}
# Each library has a pattern for its headers, and the folders that may include them.
THIRD_PARTY = {
    "oneDNN": (r"dnnl|oneapi/dnnl", "backend/cpu"),
    "CUDA": (r"cuda|cudnn|cublas|cub/|thrust/|nccl|nvtx|nvrtc", "backend/cuda comm/nccl"),
    "a codec": (r"gif_lib|jpeglib|png\.h|tiffio|webp/", "data/images"),
    "Arrow": (r"arrow/|parquet/", "data/archives"),
    "MPI": (r"mpi(-ext)?\.h", "launch comm/mpi"),
}
MAX_FILES = 32

SOURCE_SUFFIXES = {".cpp", ".hpp", ".cu", ".cuh", ".h"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def positions_in(folder: Path) -> dict[str, int]:
    entries = INCLUDE_ORDER.get(str(folder), ".").split()
    return {name: position for position, entry in enumerate(entries) for name in entry.split("=")}


def is_known(folder: Path) -> bool:
    return folder == Path() or (folder.name in positions_in(folder.parent) and is_known(folder.parent))


def is_within(folder: Path, names: str) -> bool:
    return any(folder.is_relative_to(name) for name in names.split())


def order_fault(includer: Path, included: Path) -> str | None:
    """Says why one known folder may not include from another, or returns None if it may."""
    for name, allowed in INCLUDES_ONLY.items():
        if includer.is_relative_to(name) and not is_within(included, f"{name} {allowed}"):
            return f"{name}/ may include only from {', '.join(allowed.split())}"
    parent = Path()
    for ours, theirs in zip_longest(includer.parts, included.parts, fillvalue="."):
        if ours != theirs:
            positions = positions_in(parent)
            if positions[theirs] <= positions[ours]:
                return None
            return f"{parent / ours}/ comes before {parent / theirs}/ in the include order"
        parent /= ours
    return None


def third_party_fault(includer: Path, header: str) -> str | None:
    for library, (pattern, folders) in THIRD_PARTY.items():
        if re.match(pattern, header) and not is_within(includer, folders):
            return f"{library}'s headers belong in {' and '.join(folders.split())}"
    return None


def folder_of_header(src: Path, file: Path, delimiter: str, header: str) -> Path | None:
    """Searches as the compiler does, and returns None for a header that is not in src/."""
    for base in [src / file.parent, src] if delimiter == '"' else [src]:
        path = (base / header).resolve()
        if path.is_file() and path.is_relative_to(src):
            return path.parent.relative_to(src)
    return None


def include_faults(src: Path, file: Path) -> Iterator[str]:
    for number, line in enumerate((src / file).read_text(encoding="utf-8").splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        delimiter, header = match.groups()
        included = folder_of_header(src, file, delimiter, header)
        if included is None:
            fault = third_party_fault(file.parent, header)
        elif is_known(file.parent) and is_known(included):
            fault = order_fault(file.parent, included)
        else:
            continue  # The unknown folder is reported by itself.
        if fault:
            yield f"{file}:{number}: includes {header}, but {fault}"


def faults(src: Path) -> Iterator[str]:
    files = sorted(path.relative_to(src) for path in src.rglob("[!.]*") if path.is_file())
    for folder, count in Counter(file.parent for file in files).items():
        if not is_known(folder):
            yield f"{folder}: this folder has no place in the include order; add it to INCLUDE_ORDER"
        if count > MAX_FILES:
            yield f"{folder}: this folder has {count} files, and the limit is {MAX_FILES}; split it by job"
    for file in files:
        if file.suffix in SOURCE_SUFFIXES:
            yield from include_faults(src, file)


def main() -> int:
    src = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "../src").resolve()
    if len(sys.argv) > 2 or not src.is_dir():
        print(f"{sys.argv[0]}: give the folder of the sources, or nothing for src/", file=sys.stderr)
        return 2
    found = [f"{src.name}/{fault}\n" for fault in faults(src)]
    sys.stdout.writelines(found)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
