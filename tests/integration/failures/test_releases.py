"""What each release stored opens whole. tests/fixtures/make.sh wrote the files."""

import json
import shutil

import pytest
import torch
from harness import BIN, ROOT, record, run, trainer
from safetensors.torch import load_file

RELEASES = sorted(path.parent for path in ROOT.glob("tests/fixtures/*/records"))
on_each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def stored(release, command):
    return json.loads((release / f"records/{command}.json").read_text())


def test_every_release_has_fixtures():
    headings = [line[3:] for line in (ROOT / "CHANGELOG.md").read_text().splitlines() if line[:3] == "## "]
    assert {release.name for release in RELEASES} == set(headings) - {"Unreleased"}


@on_each_release
def test_a_checkpoint_goes_on_as_its_release_did(release, tmp_path):
    for name in "checkpoint-1.safetensors", "train.pack", "val.pack":
        shutil.copy(release / name, tmp_path)
    theirs = stored(release, "train")
    result = trainer([*theirs["provenance"]["command_line"][1:], "--record", "results/train.json"], tmp_path)
    assert "checkpoint" not in result.err

    first, second = record(tmp_path)["epochs"]
    assert theirs["epochs"][0].items() <= first.items()
    assert second["train_loss"] == pytest.approx(theirs["epochs"][1]["train_loss"], rel=1e-3)
    # Another processor rounds otherwise, but a lost momentum or average would change the whole update.
    ours, final = (load_file(folder / "weights.safetensors") for folder in (tmp_path, release))
    start = load_file(release / "checkpoint-1.safetensors")
    assert ours.keys() == final.keys()
    learned = [name for name in final if f"momentum.{name}" in start]
    update = torch.cat([(final[n] - start.get(f"moving_average.{n}", start[n])).flatten() for n in learned])
    error = torch.cat([(final[name] - ours[name]).flatten() for name in learned])
    assert error.norm() < 0.02 * update.norm()


@on_each_release
def test_weights_and_packs_give_their_releases_score(release, tmp_path):
    files = ["--weights", release / "weights.safetensors", "--val-dir", release / "val.pack"]
    assert trainer(["eval", "--no-cuda", *files], tmp_path).err == ""
    ours, theirs = record(tmp_path)["evaluation"], stored(release, "eval")["evaluation"]
    assert (ours["images"], ours["top1"]) == (theirs["images"], theirs["top1"])
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)


@on_each_release
def test_the_report_and_the_status_read_its_records(release, tmp_path):
    run([BIN / "scaling-report", release / "records", "--baseline", release / "records"], tmp_path)
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    speeds = [stored(release, command)["throughput"]["images_per_second"] for command in ("train", "bench")]
    assert sorted(point["images_per_second"] for point in summary["points"]) == pytest.approx(sorted(speeds))
    benchmarks = {path.stem for path in release.glob("records/*")} & {"allreduce", "io", "screen"}
    assert {point["command"] for point in summary["benchmarks"]} == benchmarks
    assert "completed" in trainer(["status", release / "records"], tmp_path).out
