"""A search over settings: its jobscript, trainer status, and the report's ranking."""

import csv
import json
import os
import re

import pytest
from harness import TINY, run, splits, trainer, wait_until
from jobs import JOBSCRIPTS, SMALL, Job, records, small_job
from report_records import save, training
from reports import Page, Report, scaling_report

RATES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]
QUALITY = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1, 0.1]


def eight_rates():
    """The winner is neither among the six newest nor the longest, and its last epoch is not its best."""
    runs = []
    for rate, quality in zip(RATES, QUALITY, strict=True):
        run = training(1, 4 if rate == 1 else 5, config__lr=rate, config__base_lr=rate / 4)
        for epoch in run["epochs"]:
            epoch["val_top1"] *= quality
            epoch["val_loss"] += 1 - quality
        runs.append(run)
    runs[6]["epochs"][2]["val_top1"] = 0.5
    return runs


def legend(plot):
    return [text for text in plot.itertext() if text.startswith("Run ")]


def test_runs_are_ranked_by_their_best_accuracy_with_the_settings_that_differ(tmp_path):
    report = Report(tmp_path, eight_rates())
    order = ["1", "0.3", "0.1", "0.03", "0.01", "0.003", "0.001", "3"]
    for name in "loss.svg", "accuracy.svg":
        assert legend(report.plots[name]) == [f"Run {i + 1}: lr {rate}" for i, rate in enumerate(order[:6])]
    assert report.finding("Best of 8")["text"] == "lr 1, with 50.0% top-1 in epoch 3."
    assert re.search(r"Run +lr +Best top-1 +In epoch.*\n(.*\n)? *1 +1 +50.0% +3 ", report.stdout)
    rows = list(csv.DictReader(report.files["training.csv"].splitlines()))
    assert [row["lr"] for row in rows] == order and list(rows[0])[-2:] == ["record", "lr"]
    assert (
        rows[0].items()
        >= {"place": "1", "best_val_top1": "0.5", "best_epoch": "3", "last_epoch": "4"}.items()
    )


def test_other_models_compete_but_other_images_do_not(tmp_path):
    runs = eight_rates()[:3]
    runs[1]["config"] |= {"model": "resnet18", "nesterov": True, "name": "=<b>mine</b>"}
    runs[2]["config"]["val_dir"] = "/data/other"
    report = Report(tmp_path, runs)
    assert legend(report.plots["loss.svg"]) == [
        "Run 1: =<b>mine</b>, lr 0.003, model resnet18, nesterov",
        "Run 2: lr 0.001, model resnet50, no nesterov",
    ]
    assert legend(report.plots["loss-2.svg"]) == ["Run 1: 4 ranks"]
    assert "=<b>mine</b>" in Page(report.files["report.html"]).text
    assert "\n1,'=<b>mine</b>," in report.files["training.csv"]


@pytest.mark.parametrize(
    "changes",
    [
        [{"identity": {"validation_images": images}} for images in "aab"],
        [{"config__val_fraction": 0.1, "config__seed": seed} for seed in (1, 1, 2)],
    ],
    ids=["fingerprints", "earlier releases"],
)
def test_runs_that_were_scored_on_other_images_of_one_folder_do_not_compete(tmp_path, changes):
    runs = [training(index + 1, 2, config__lr=index + 1, **change) for index, change in enumerate(changes)]
    for tried in runs:
        tried["data"]["val_images"] = 500
    report = Report(tmp_path, runs)
    assert [row["place"] for row in csv.DictReader(report.files["training.csv"].splitlines())] == list("121")
    assert "500 validation images its lead of 2.0 points may be chance" in report.finding("Best of 2")["text"]


def test_a_legend_leaves_out_what_most_runs_share(tmp_path):
    runs = eight_rates()[:4]
    for tried, change in zip(runs, [{}, {"wd": 0.1}, {"seed": 1}, {"ema": 0.9}], strict=True):
        tried["config"] |= {"lr": 0.1} | change
    names = [text.split(": ")[1] for text in legend(Report(tmp_path, runs).plots["loss.svg"])]
    assert names == ["ema 0.9", "seed 1", "wd 0.1", "ema 0, seed 42, wd 5e-05"]


def test_a_diverged_run_is_listed_and_leaves_the_loss_plot_its_scale(tmp_path):
    good, wild, dead = eight_rates()[5:]
    for epoch in wild["epochs"]:
        epoch |= {"train_loss": 1e4, "val_loss": 1e9, "val_top1": 0.005}
    dead |= {"epochs": [], "status": "failed", "error": "training has diverged"}
    report = Report(tmp_path, [good, wild, dead])
    texts = list(report.plots["loss.svg"].itertext())
    assert max(float(text) for text in texts if re.fullmatch(r"[\d.]+", text)) <= 10
    assert any("Cut off at 8." in text for text in texts)
    rows = list(csv.DictReader(report.files["training.csv"].splitlines()))
    assert [(row["lr"], row["status"]) for row in rows] == [
        ("0.3", "completed"),
        ("1", "completed"),
        ("3", "failed"),
    ]


def status(folder, *paths, **options):
    lines = trainer(["status", *paths], folder, **options).out.splitlines()
    return [re.split(r"  +", line) for line in lines[1:]]


def test_status_follows_a_run_through_its_jobs(demo_data, tmp_path):
    flags = [*TINY, *splits(demo_data), "--epochs", 2, "--batch-size", 32, "--name", "first try\x1b[2J"]
    trainer([*flags, "--time-limit", "0.01s"], tmp_path, expect=75)
    ((name, state, epoch, speed, top1, best, left),) = status(tmp_path)
    assert name.startswith("first try") and "\x1b" not in name and float(speed) > 0
    assert (state, epoch, top1, best) == ("interrupted", "0.2/2", "-", "-") and re.fullmatch(
        r"\d+:\d\d", left
    )
    (stopped,) = records(tmp_path / "results")
    step = stopped["throughput"]["step_seconds"]["mean"]
    assert 6 * step < stopped["progress"]["seconds_left"] <= 7.001 * step

    trainer(flags, tmp_path)
    trainer([*flags, "--name", "wild", "--lr", 1e30, "--checkpoint-format", "w{epoch}"], tmp_path, expect=1)
    trainer(["bench", *TINY, "--num-iters", 1, "--num-warmup-batches", 0], tmp_path)
    rows = {row[1]: row for row in status(tmp_path)}
    (done,) = (it for it in records(tmp_path / "results") if len(it["epochs"]) == 2)
    scores = [f"{100 * it['val_top1']:.2f}%" for it in (done["epochs"][-1], done["best"])]
    assert rows.keys() == {"completed", "failed"}
    assert [rows["completed"][2], *rows["completed"][4:]] == ["2/2", *scores, "-"]
    assert rows["failed"][-1] == "training has diverged"
    scaling_report(tmp_path / "results", "-o", tmp_path / "report")
    assert len((tmp_path / "report/training.csv").read_text().splitlines()) == 3


def test_status_tells_a_silent_run_and_passes_over_other_files(tmp_path):
    (error,) = trainer(["status"], tmp_path, expect=2).errors
    assert "cannot read results" in error
    (error,) = trainer(["status", "."], tmp_path, expect=2).errors
    assert "has no record of a training" in error

    save(tmp_path / "deep/er", [training(1, 3, status="running", config__epochs=9)])
    (path,) = (tmp_path / "deep/er").iterdir()
    (tmp_path / "cut.json").write_text(path.read_text()[:99])
    (tmp_path / "foreign.json").write_text(json.dumps([1]))
    assert status(tmp_path, ".")[0][:3] == [f"deep/er/{path.name}", "running", "3/9"]
    os.utime(path, (0, path.stat().st_mtime - 3600))
    assert status(tmp_path, path)[0][1].startswith("silent for 1:00:")
    assert trainer(["status", "."], tmp_path).err.count("warning") == 1
    with open(tmp_path / "huge.json", "wb") as sparse:
        sparse.truncate(1 << 40)
    assert len(status(tmp_path, ".")) == 1


def submit_search(folder, data, array, *flags):
    options = ["--parsable", f"--array={array}", "--cpus-per-task=1", "--mem=1G"]
    with Job(["sbatch", *options, JOBSCRIPTS / "search.sh", *flags], folder, small_job(data)) as job:
        wait_until(lambda: not run(["squeue", "-h", "-j", job.id], folder, expect=None).out, timeout=300)
    return job.id


def test_the_search_jobscript_trains_once_for_each_line(cluster, demo_data, tmp_path):
    lines = "# Rates\r\n--lr 0.01  # low\r\n\r\n--lr 0.03 --name 'a $(touch ran) b'\r\n--lr=0.1 --nesterov"
    (tmp_path / "my rates.txt").write_bytes(lines.encode("utf-8-sig"))
    job = submit_search(tmp_path, demo_data, "1-4", "my rates.txt", *SMALL, "--no-cuda", "--lr", 5)
    names = {it["config"]["name"]: it["config"]["lr"] for it in records(tmp_path / f"results/search-{job}")}
    assert names == {"1: --lr 0.01": 0.01, "a $(touch ran) b": 0.03, "3: --lr=0.1 --nesterov": 0.1}
    assert not (tmp_path / "ran").exists()
    assert all((tmp_path / f"checkpoints/{job}/{task}/best.safetensors").exists() for task in (1, 2, 3))
    assert "submit this with --array=1-3" in (tmp_path / f"slurm-{job}_4.out").read_text()
    assert [row[1] for row in status(tmp_path)] == ["completed"] * 3

    job = submit_search(tmp_path, demo_data, "1", "my rates.txt", "--save_best=all.safetensors")
    assert "all runs would share --save-best" in (tmp_path / f"slurm-{job}_1.out").read_text()
