"""scripts/install.sh with Debian standing in for a site: the oldest supported GCC, and each kind of MPI."""

import pytest
from harness import ROOT, TINY, record, run, splits
from jobs import needs, with_module

# Both builds use this folder, so that the second MPI recompiles only the files that include mpi.h.
BUILD = ROOT / "build" / "site"
WRITE_PARQUET = """
import pathlib, sys, pyarrow, pyarrow.parquet
images = [path.read_bytes() for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.JPEG"))[:2]]
pyarrow.parquet.write_table(pyarrow.table({"image": images, "label": ["a", "b"]}), "two.parquet")
"""


def require_bundled_parquet_reader(prefix, demo_data, tmp_path):
    run([needs(ROOT / ".deps/envs/datasets/bin/python"), "-c", WRITE_PARQUET, demo_data], tmp_path)
    packed = run([prefix / "bin/trainer", "pack", "two.parquet", "p"], tmp_path, env={"LD_DEBUG": "libs"})
    assert "Packed 2 images" in packed.out
    assert f"calling init: {prefix}" in packed.err and f"calling init: {ROOT}" not in packed.err


@pytest.mark.parametrize(
    ("mpi", "library", "plugin", "options"),
    [("mpich", "MPICH", "pmi2", []), ("openmpi", "Open MPI v4.1", "pmix", ["--parquet"])],
)
def test_a_site_build_trains_on_two_nodes(cluster, demo_data, tmp_path, mpi, library, plugin, options):
    prefix = tmp_path / "prefix"
    tools = {"CXX": needs("/usr/bin/g++-11"), "MPICXX": needs(f"/usr/bin/mpicxx.{mpi}")}
    install = [
        ROOT / "scripts/install.sh",
        "--prefix",
        prefix,
        "--build-dir",
        BUILD,
        *options,
        "--",
        "-DTRAINER_WERROR=ON",
    ]
    run(install, tmp_path, env=tools, timeout=1800)

    libraries = run(["ldd", prefix / "bin/trainer"], tmp_path).out
    assert str(ROOT) not in libraries and "not found" not in libraries
    assert not list(prefix.rglob("libmpi*")), "the site's MPI stays the site's"
    assert run(with_module(prefix, ["printenv", "SLURM_MPI_TYPE"]), tmp_path).out.strip() == plugin

    if "--parquet" in options:
        require_bundled_parquet_reader(prefix, demo_data, tmp_path)

    no_gpu = run([prefix / "bin/trainer", "doctor", "--backend", "cuda"], tmp_path, expect=1)
    assert "gpu back end     not built" in no_gpu.out

    train = ["srun", "-N2", "-n4", "--kill-on-bad-exit", "trainer", *TINY, *splits(demo_data), "--epochs", 1]
    run(with_module(prefix, train), tmp_path, timeout=600)
    result = record(tmp_path)
    assert result["status"] == "completed" and result["provenance"]["compiler"].startswith("GNU 11")
    assert result["provenance"]["libraries"]["mpi"].startswith(library)
    assert result["layout"]["nodes"] == 2
    assert [place["local_rank"] for place in result["layout"]["placement"]] == [0, 1, 0, 1]
    screen = ["srun", "-N2", "trainer", "screen", *TINY, "--duration", "0.2s", "--tolerance", "95%"]
    run(with_module(prefix, screen), tmp_path / "screen")
    assert all(node["link_bytes_per_second"] > 0 for node in record(tmp_path / "screen")["nodes"])
    if mpi == "mpich":
        assert result["layout"]["discovery"] == "mpi" and "pmix" not in result["provenance"]["libraries"]
