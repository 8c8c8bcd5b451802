"""The vector code compiles for Arm, as Grace Hopper nodes need. Nothing here runs it."""

import json
import shlex
from pathlib import Path

from harness import ROOT, run
from jobs import needs


def test_the_vector_code_compiles_for_arm(tmp_path):
    compiler = needs("/usr/bin/aarch64-linux-gnu-g++")
    objects = []
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        source = Path(entry["directory"], entry["file"]).resolve()
        in_product = Path(entry["directory"], entry["output"]).resolve().is_relative_to(ROOT / "build/src")
        if not in_product or "HWY_TARGET_INCLUDE" not in source.read_text():
            continue
        definitions = [word for word in shlex.split(entry["command"]) if word.startswith("-DHWY_")]
        objects.append(tmp_path / f"{len(objects)}.o")
        options = ["-std=c++20", "-O1", "-fopenmp", "-Wall", "-Werror", "-I", ROOT / "src", *definitions]
        run(
            [compiler, *options, "-idirafter", ROOT / ".deps/include", "-c", source, "-o", objects[-1]],
            tmp_path,
        )

    code = run(["/usr/bin/aarch64-linux-gnu-objdump", "--disassemble", *objects], tmp_path).out
    assert "fmla\tv" in code, "no vector multiply-add"
