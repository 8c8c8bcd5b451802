"""scripts/check_layout.py finds each kind of fault in a small tree of sources."""

import sys

import pytest
from harness import ROOT, run

SOUND_TREE = {
    "support/error.hpp": "#include <string>",
    "launch/mpi_check.hpp": "#include <mpi.h>",
    "data/decode.hpp": '#include <string>\n#include "support/error.hpp"\n// #include <mpi.h>',
    "backend/backend.hpp": '#include "data/decode.hpp"',
    "backend/cpu/runtime/workers.hpp": '#include <dnnl.hpp>\n#include "backend/backend.hpp"',
    "backend/cpu/conv/direct.hpp": '#include "backend/cpu/runtime/workers.hpp"',
    "backend/cpu/cpu.hpp": '#include "conv/direct.hpp"',
    "comm/nccl/task.hpp": "#include <cuda_runtime_api.h>\n#include <nccl.h>",
    "train/step.hpp": '#include "backend/cpu/cpu.hpp"',
    "report/render/html.hpp": '#include "support/error.hpp"',
}


def check_layout(folder, more_files, expect):
    """Checks the sound tree with `more_files` added, and returns the lines of output."""
    for name, text in (SOUND_TREE | more_files).items():
        path = folder / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return run([sys.executable, ROOT / "scripts/check_layout.py", "src"], folder, expect).out.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert check_layout(tmp_path, {}, expect=0) == []


@pytest.mark.parametrize(
    ("file", "header", "reason"),
    [
        ("support/a.cpp", '"train/step.hpp"', "support/ comes before train/"),
        ("support/a.cpp", "<train/step.hpp>", "support/ comes before train/"),
        ("support/a.cpp", '"../train/step.hpp"', "support/ comes before train/"),
        ("backend/a.cpp", '"backend/cpu/cpu.hpp"', "backend/ comes before backend/cpu/"),
        ("backend/cpu/gemm/a.hpp", '"backend/cpu/conv/direct.hpp"', "gemm/ comes before backend/cpu/conv/"),
        ("backend/cpu/gemm/a.hpp", '"backend/cpu/cpu.hpp"', "gemm/ comes before backend/cpu/ "),
        ("report/records/a.cpp", '"report/render/html.hpp"', "records/ comes before report/render/"),
        ("report/a.cpp", '"data/decode.hpp"', "report/ may include only from"),
        ("train/a.cpp", "<dnnl.hpp>", "oneDNN's headers belong in backend/cpu"),
        ("backend/a.cu", "<cuda_runtime_api.h>", "CUDA's headers belong in backend/cuda and comm/nccl"),
        ("engine/gpu/a.cpp", "<cudnn.h>", "CUDA's headers"),
        ("comm/mpi/a.cpp", '"nccl.h"', "CUDA's headers"),
        ("backend/cpu/a.cpp", "<tiffio.h>", "a codec's headers belong in data/images"),
        ("comm/a.cpp", "<mpi.h>", "MPI's headers belong in launch and comm/mpi"),
    ],
)
def test_a_forbidden_include_is_named(tmp_path, file, header, reason):
    (fault,) = check_layout(tmp_path, {file: f"#pragma once\n#include {header}\n"}, expect=1)
    assert fault.startswith(f"src/{file}:2: includes {header[1:-1]}") and reason in fault


@pytest.mark.parametrize("folder", ["misc", "support/misc", "backend/cpu/misc"])
def test_an_unknown_folder_is_named(tmp_path, folder):
    (fault,) = check_layout(tmp_path, {f"{folder}/a.cpp": '#include "support/error.hpp"'}, expect=1)
    assert fault.startswith(f"src/{folder}: this folder has no place")


def test_a_folder_may_have_32_files_and_no_more(tmp_path):
    check_layout(tmp_path, {f"model/{number}.hpp": "" for number in range(32)}, expect=0)
    (fault,) = check_layout(tmp_path, {"model/CMakeLists.txt": ""}, expect=1)
    assert fault.startswith("src/model: this folder has 33 files")
