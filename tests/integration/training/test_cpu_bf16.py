"""--precision bf16 on this machine's CPU. The conformance suite checks its kernels on any."""

from pathlib import Path

from exchange import bench
from harness import record, splits, trainer


def test_bf16_learns_and_resumes_to_the_bit_or_is_refused(demo_data, tmp_path):
    flags = [
        *splits(demo_data),
        "--no-cuda",
        "--precision",
        "bf16",
        "--model",
        "resnet18",
        "--image-size",
        32,
    ]
    flags += [
        "--base-lr",
        0.01,
        "--warmup-epochs",
        0,
        "--keep-checkpoints",
        1,
        "--save-weights",
        "final.safetensors",
    ]
    if not {"avx512_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
        (error,) = trainer(flags, tmp_path, expect=2).errors
        assert "no bf16 instructions" in error
        return

    whole, parts = tmp_path / "whole", tmp_path / "parts"
    trainer([*flags, "--epochs", 10], whole)
    assert record(whole)["config"]["precision"] == "bf16"
    assert max(epoch["val_top1"] for epoch in record(whole)["epochs"]) >= 0.6  # Chance is 0.25.
    for epochs in (4, 10):
        trainer([*flags, "--epochs", epochs], parts)
    assert (parts / "final.safetensors").read_bytes() == (whole / "final.safetensors").read_bytes()


def test_bf16_on_cpus_needs_its_instructions(tmp_path):
    flags = bench(1, "--no-cuda", "--mixed-precision")
    (error,) = trainer(flags, tmp_path, expect=2, env={"ONEDNN_MAX_CPU_ISA": "AVX2"}).errors
    assert "no bf16 instructions" in error
