import os
import re

from harness import MPIRUN, ROOT, TINY, TRAINER, record, run, trainer

DOCTOR = ["doctor", "--no-cuda", "--allreduce-mb", 4]


def verdicts(result, check):
    return re.findall(rf"^(ok|warn|FAIL) +{check}: (.*)$", result.out, re.M)


def test_alone_it_describes_the_build_and_checks_the_cpu(tmp_path):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    result = run([*one_core, TRAINER, *DOCTOR], tmp_path)
    for name in ("trainer", "compiler", "mpi", "onednn", "libtiff", "instruction set"):
        assert re.search(rf"^{name}  +\S", result.out, re.M), result
    ((verdict, text),) = verdicts(result, "CPU back end")
    assert verdict == "ok" and int(text.split()[0]) > 100
    assert "are idle" in verdicts(result, "binding")[0][1]
    built = r"built against CUDA [\d.]+, cuDNN [\d.]+, NCCL [\d.]+, for \d"
    has_cuda = (ROOT / "build/lib/libtrainer_cuda.so").exists()
    assert re.search(rf"^gpu back end +{built if has_cuda else 'not built'}", result.out, re.M), result


def test_bound_ranks_on_one_node_use_shared_memory(tmp_path):
    result = run([MPIRUN, "-n", 2, "--bind-to", "core", TRAINER, *DOCTOR], tmp_path)
    assert "overlap" not in result.out
    ((verdict, text),) = verdicts(result, "MPI allreduce")
    milliseconds, bandwidth = map(
        float, re.search(r"([\d.]+) ms, bus bandwidth ([\d.]+) GB/s", text).groups()
    )
    # On two ranks the bus carries the buffer once. Both figures are rounded.
    assert (
        verdict == "ok"
        and 4 / (milliseconds + 0.05) - 0.005 <= bandwidth <= 4 / (milliseconds - 0.05) + 0.005
    )
    assert verdicts(result, "transport")[0][0] == "ok"


ONE_NODE_HAS_ONLY_SSE = [
    "bash",
    "-c",
    '[ $SLURM_NODEID = 0 ] || export ONEDNN_MAX_CPU_ISA=SSE41; exec "$@"',
    "bash",
]


def test_the_record_has_each_kind_of_node(cluster, tmp_path):
    srun = ["srun", "--mpi=pmix", "--nodelist=nid[1-3]", "-n6", *ONE_NODE_HAS_ONLY_SSE]
    result = run([*srun, TRAINER, "bench", *TINY, "--num-iters", 1], tmp_path)
    written = record(tmp_path)
    best, limited = written["layout"]["node_kinds"]
    assert (best["hosts"], limited["hosts"], limited["instruction_set"]) == (
        ["nid1"],
        ["nid2", "nid3"],
        "sse41",
    )
    assert written["provenance"]["instruction_set"] == f"{best['instruction_set']} + sse41"
    assert written["provenance"]["cpu"] == best["cpu"] == limited["cpu"]
    assert "the nodes differ" in result.err


def test_it_finds_overlapping_ranks_unlike_nodes_and_tcp_between_them(cluster, tmp_path):
    srun = ["srun", "--mpi=pmix", "--nodelist=nid[1-2]", "-n3", *ONE_NODE_HAS_ONLY_SSE]
    result = run([*srun, TRAINER, *DOCTOR, "--threads", 1], tmp_path)
    assert re.search(r"^kind of node +.*, sse41 on nid2$", result.out, re.M), result
    assert verdicts(result, "hardware")[0][0] == "warn"
    assert "ranks 0 and 1 overlap" in verdicts(result, "binding")[0][1]
    assert verdicts(result, "MPI allreduce")[0][0] == "ok"
    ((verdict, text),) = verdicts(result, "transport")
    assert verdict == "warn" and "TCP, through eth0" in text and "btl_tcp_if_include" in text


def test_it_fails_when_a_gpu_is_wanted_and_none_is_usable(tmp_path):
    result = trainer(["doctor", "--backend", "cuda"], tmp_path, expect=None, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.code != 0 and "--no-cuda" in result.out + result.err
    assert "gpu back end" in result.out
