import json

import pytest
from harness import ROOT, run
from jobs import SMALL, lmod, needs, quoted

REFRAME = ROOT / ".deps/envs/reframe/bin/reframe"
PARTITION = {"name": "cpu", "scheduler": "squeue", "launcher": "srun", "environs": ["builtin"]}
SYSTEM = {"name": "mini", "hostnames": [".*"], "modules_system": "lmod", "partitions": [PARTITION]}


def reframe(prefix, folder, settings, expect):
    (folder / "site.json").write_text(json.dumps({"systems": [SYSTEM]}))
    command = [needs(REFRAME), "-C", "site.json", "-c", prefix / "share/trainer/jobscripts/reframe", "--run"]
    command += ["--report-file", "report.json", *(f"--setvar={setting}" for setting in settings)]
    script = f"{lmod()}; module use {quoted(prefix / 'share/modulefiles')}; {quoted(*command)}"
    run(["bash", "-c", script], folder, expect, env={"HOME": folder}, timeout=600)
    return json.loads((folder / "report.json").read_text())["runs"][0]["testcases"][0]


def test_it_passes_and_reports_both_figures(cluster, prefix, demo_data, tmp_path):
    settings = [f"data_dir={demo_data}", "epochs=1", "batch_size=4", f"flags={quoted(*SMALL)}"]
    case = reframe(prefix, tmp_path, settings, expect=0)
    figures = {name.split(":")[-1]: values[0] for name, values in case["perfvalues"].items()}
    (path,) = (tmp_path / "output").rglob("results/*.json")
    record = json.loads(path.read_text())
    assert record["layout"]["ranks"] == 4 and figures["throughput"] > 0
    assert figures["epoch_time"] == pytest.approx(record["epochs"][0]["seconds"], abs=0.001)


def test_it_fails_when_the_trainer_does(cluster, prefix, tmp_path):
    assert reframe(prefix, tmp_path, ["data_dir=nowhere"], expect=1)["fail_phase"] == "sanity"
