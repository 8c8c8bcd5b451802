"""scaling-report as a site's engineer uses it: bad nodes, baselines, comparisons, history and proposals."""

import json

import pytest
from harness import BIN, run
from report_records import allreduce, io, node_sweep, on_hosts, record, save, screen, with_energy
from reports import Page, Report


def test_a_slow_host_among_the_repeats_is_named_and_fails_the_baseline(tmp_path):
    before = save(tmp_path / "before", [record(speed=30)])
    speeds = {"a": 30.1, "b": 30.3, "c": 10}
    repeats = [on_hosts(record(speed=speed), host) for host, speed in speeds.items()]
    report = Report(tmp_path / "after", repeats, "--baseline", before, status=1)
    (point,) = report.summary["verdicts"]["baseline"]["points"]
    assert (point["verdict"], point["hosts"], point["after"]) == ("slow node", ["c"], 30.1)
    assert report.summary["verdicts"]["slow_nodes"] == [
        {"host": "c", "slowdown": pytest.approx(2.01), "runs": 1}
    ]
    assert "10.0 images/s on c and 30.3 on b" in report.finding("Pooled hosts")["text"]

    sound = Report(tmp_path / "sound", repeats[:2], "--baseline", before)
    assert sound.finding("Pooled hosts")["tone"] == "muted" and sound.finding("No slow node")


def test_efficiency_over_100_percent_is_questioned(tmp_path):
    report = Report(
        tmp_path, [on_hosts(record(speed=10), "slow"), on_hosts(record(2, 2, speed=20.8), "a", "b")]
    )
    finding = report.finding("Efficiency over 100% is suspect")
    assert finding["tone"] == "warning" and "104% at 2 nodes" in finding["text"]
    assert "ran on slow, and computed 4% longer" in finding["text"]
    assert not any(finding["tone"] == "good" and finding["curve"] for finding in report.summary["findings"])
    assert "Efficiency over 100% is suspect" in report.files["proposal.html"]


def test_mixed_partitions_and_hardware_are_flagged(tmp_path):
    kinds = [{"cpu": "Old"}, {"cpu": "New"}]
    report = Report(
        tmp_path,
        [record(), record(2, 2, 1, 19, provenance__slurm__partition="debug", layout__node_kinds=kinds)],
    )
    assert "debug, workq" in report.finding("Mixed partitions")["text"]
    assert "1 run had unlike nodes" in report.finding("Mixed hardware")["text"]


@pytest.mark.parametrize(
    ("make", "unit"),
    [
        (lambda factor: allreduce(2, 1 / factor), "bus GB/s"),
        (lambda factor: io(1000 * factor), "loaded images/s"),
        (lambda factor: screen(4, speed=480 * factor), "images/s a rank"),
    ],
    ids=["allreduce", "io", "screen"],
)
def test_a_benchmark_is_reported_and_held_to_a_baseline_on_its_own(tmp_path, make, unit):
    before = save(tmp_path / "before", [make(1)])
    assert unit in [row["unit"] for row in Report(tmp_path / "alone", [make(1)]).summary["benchmarks"]]
    Report(tmp_path / "same", [make(0.97)], "--baseline", before)
    report = Report(tmp_path / "slower", [make(0.8)], "--baseline", before, status=1)
    assert f"Baseline {unit}" in report.stdout and "-20.0%" in report.stdout
    Report(tmp_path / "failed", [make(1), make(1) | {"status": "failed"}], "--baseline", before, status=1)


def test_a_sweep_need_not_repeat_its_baselines_allreduce(tmp_path):
    Report(
        tmp_path / "after", [record()], "--baseline", save(tmp_path / "before", [record(), allreduce(2, 1)])
    )


def test_a_baseline_that_matches_nothing_says_how_it_differs(tmp_path):
    before = save(tmp_path / "before", [record()])
    runs = [
        record(config__precision="fp32", batch=4),
        record(config__model="resnet18", config__image_size=64, batch=8),
    ]
    report = Report(tmp_path / "after", runs, "--baseline", before, status=1)
    assert "nearest new runs have precision fp32 instead of bf16, batch 4 instead of 2." in report.stdout


def test_single_runs_that_differ_a_little_give_no_verdict(tmp_path):
    flags = ["--baseline", save(tmp_path / "before", [allreduce(2, 1)])]
    assert "give --tolerance" in Report(tmp_path, [allreduce(2, 1.1)], *flags, status=2).stderr
    Report(tmp_path, [], *flags, "--tolerance", "5%", status=1)


def test_a_point_does_not_pass_because_its_baseline_is_damaged(tmp_path):
    before = save(tmp_path / "before", [record(), {"name": "no record"}])
    Report(tmp_path, [record(), record(ranks=2)], "--baseline", before)
    (before / "cut.json").write_text(json.dumps(record(ranks=2))[:99])
    assert "may have been in before/cut.json" in Report(tmp_path, [], "--baseline", before, status=2).stderr


def test_a_node_that_the_baseline_had_must_be_screened_or_replaced(tmp_path):
    before = save(tmp_path / "before", [screen(5, {4: "hung"})])

    def last_row(name, content, status):
        report = Report(tmp_path / name, [content], "--baseline", before, status=status)
        row = report.summary["verdicts"]["baseline"]["points"][-1]
        return row["verdict"], row["hosts"]

    replaced = screen(4)
    replaced["nodes"][0]["host"] = "spare"
    assert last_row("fewer", screen(3), 1) == ("missing node", ["nid00003"])
    assert last_row("replaced", replaced, 0) == ("other nodes", ["nid00000"])
    assert last_row("same", screen(4), 0) == ("ok", [])


FAULTS = {7: "slow", 900: "throttles", 2000: "link", 3100: "wrong", 4607: "hung"}


def test_a_screen_of_4608_nodes_names_its_bad_ones_on_a_short_page(tmp_path):
    report = Report(tmp_path, [screen(4608, FAULTS)])
    bad = [f"nid{index:05}" for index in FAULTS]
    assert report.summary["verdicts"]["exclude"] == bad and f"--exclude={','.join(bad)}" in report.stdout
    assert len(report.summary["verdicts"]["screened_nodes"]) == 4608
    assert set(bad) <= set(report.plots["screen.svg"].itertext())
    assert "nid00900" in report.plots["burn-in.svg"].itertext()
    assert len(report.stdout.splitlines()) < 40


def test_a_node_that_was_mended_and_screened_again_is_ok(tmp_path):
    later = screen(2, started_at="2026-03-02T09:00:00Z")
    report = Report(tmp_path, [later, screen(4, {1: "wrong", 3: "slow"})])
    assert report.summary["verdicts"]["exclude"] == ["nid00003"]


def test_sets_are_compared_with_ratios_and_never_pooled(tmp_path):
    def sweep(name, factor, **changes):
        return save(tmp_path / name, [record(n, n, 1, 10 * n * factor**n, **changes) for n in (1, 2)])

    sets = [
        f"old={sweep('a', 1)}",
        f"new={sweep('b', 1.1)}",
        f"fp32={sweep('c', 0.5, config__precision='fp32')}",
    ]
    result = run([BIN / "scaling-report", "--compare", *sets], tmp_path)
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    ratios = {line["name"]: [size["ratio"] for size in line["sizes"]] for line in summary["comparisons"]}
    assert ratios == {"old": [None, None], "new": pytest.approx([1.1, 1.21]), "fp32": [0.5, 0.25]}
    assert len(summary["curves"]) == 3
    assert "It has precision fp32 instead of bf16." in result.out
    assert {"old", "new", "fp32"} <= set(
        Page((tmp_path / "report/compare.svg").read_text()).text.splitlines()
    )


def test_unlike_clusters_are_compared_by_nodes(tmp_path):
    gpus = save(
        tmp_path / "gpus", [record(n, 4 * n, 5, 900 * n, batch=8, layout__backend="cuda") for n in (1, 2)]
    )
    report = Report(
        tmp_path / "cpus", [record(n, 8 * n, 24, 450 * n) for n in (1, 2, 4)], "--compare", f"ibex={gpus}"
    )
    assert "2.00 times the images/s on 2 nodes" in report.finding("ibex against cpus")["text"]


def dated(speeds, new_from=None):
    for day, speed in enumerate(speeds):
        commit = "new" if new_from is not None and day >= new_from else "old"
        yield record(speed=speed, started_at=f"2026-03-{day + 1:02}T09:00:00Z", provenance__commit=commit)


def test_history_says_when_a_point_changed_and_what_changed_with_it(tmp_path):
    speeds = [100, 101, 70, 99, 100, 85, 86, 84, 85, 100, 101]
    report = Report(tmp_path, reversed(list(dated(speeds, new_from=5))), "--history")
    (history,) = report.summary["history"]
    assert [(level["since"][:10], level["median"]) for level in history["levels"]] == [
        ("2026-03-01", 100),
        ("2026-03-06", 85),
        ("2026-03-10", 100.5),
    ]
    assert "(-15.0%)" in report.finding("Slower from 2026-03-06")["text"]
    assert "commit new instead of old" in report.finding("Slower from")["text"]
    assert "history.svg" in report.plots


def test_history_takes_noise_for_no_change(tmp_path):
    assert Report(tmp_path, dated([100, 91, 92, 108, 109, 95, 104, 90, 101]), "--history").finding(
        "No change"
    )


def test_the_layout_with_the_least_energy_is_named(tmp_path):
    points = [(record(1, 1, 1, 10), 400), (record(1, 2, 1, 19), 475), (record(2, 4, 1, 30), 960)]
    goal = ["--epochs", 1, "--images", 144_000, "--hours", 3]
    report = Report(tmp_path, [with_energy(*point) for point in points], *goal)
    assert report.column("joules_per_image") == ["40", "25", "32"]
    text = report.finding("Least energy")["text"]
    assert text.startswith("25.0 J an image and 475 W on 1 node (2 ranks") and "covers whole nodes" in text
    assert report.summary["curves"][0]["sizing"]["kwh"] == pytest.approx(1)
    assert "energy.svg" in report.plots
    assert Report(tmp_path / "without", [record()]).finding("No energy figures")


def test_jupiters_score_is_only_for_its_workload(tmp_path):
    report = Report(tmp_path, [record(speed=1000), record(speed=1000, config__image_size=64)])
    assert sorted(report.column("jupiter_seconds")) == ["", "115305.03"]


def test_a_proposal_has_a_title_a_budget_a_table_and_plots_without_titles(tmp_path):
    title = "Coral <reefs> & 100%"
    sweep = [record(n, n, 8, 100 * n, provenance__slurm__cluster=r"a_b&\input{x}") for n in (1, 2, 4)]
    goal = ["--epochs", 2, "--images", 720_000, "--hours", 2, "--runs", 10, "--margin", "25%"]
    report = Report(tmp_path, sweep, "--title", title, *goal)
    page = Page(report.files["proposal.html"]).text
    assert page.count(title) == 2
    assert "50.0 node-hours, or 400 core-hours. That is 10 runs × 2 nodes × 2.00 h" in page
    assert r"4 & 32 & 64 & 400 & 4.00 & 100.0\% \\" in report.files["scaling.tex"]
    assert r"a\_b\&\textbackslash{}input\{x\}" in report.files["scaling.tex"]

    plot = run(["pdftotext", "speedup.pdf", "-"], report.folder)
    assert not plot.err and "4.00×" in plot.out and "Speed-up" in plot.out
    assert "Speed-up over" in report.files["speedup.svg"] and "Speed-up over" not in plot.out


def test_a_proposal_gives_the_efficiency_and_the_doubt_of_each_size_that_it_names(tmp_path):
    speeds = {1: [95, 100, 105], 2: [170, 180, 190]}
    runs = [record(n, n, 8, speed) for n, repeats in speeds.items() for speed in repeats]
    report = Report(tmp_path, runs, "--epochs", 1, "--images", 3_600_000, "--hours", 1)
    page = Page(report.files["proposal.html"]).text
    assert "2 nodes asked for, at 90% efficiency (measured)" in page and "repeats allow 81% to 100%" in page
    assert "Finishing in time would take" in page and "its error is unknown" in page
    assert "at least 3 runs, and repeats range over up to 11" in report.files["scaling.tex"]
    sizing = report.summary["curves"][0]["sizing"]
    assert (sizing["size"], sizing["in_time"], sizing["efficiency"]) == (2, False, 0.9)


def test_a_fit_through_two_points_does_not_give_its_error(tmp_path):
    assert "its error is unknown" in Report(tmp_path / "two", node_sweep(1)).files["report.md"]
    assert (
        "of every point that it was fitted to" in Report(tmp_path / "four", node_sweep(3)).files["report.md"]
    )


def test_a_small_model_is_not_sized_as_imagenet(tmp_path):
    def sweep(**changes):
        return [record(n, n, 1, 9 * n, **changes) for n in (1, 2)]

    tiny = Report(tmp_path / "tiny", sweep(config__model="tiny"), "--hours", 6)
    assert "give --images" in tiny.finding("No estimate")["text"]
    assert not any("1,281,167" in text for text in tiny.files.values())
    assert Report(tmp_path / "given", sweep(config__model="tiny"), "--images", 5000).finding(
        "For 90 epochs of 5,000"
    )
    assert Report(tmp_path / "small", sweep(config__image_size=64), "--hours", 6).finding(
        "For 90 epochs of 100,000"
    )


def test_an_earlier_summary_among_the_records_is_passed_over(tmp_path):
    Report(tmp_path, [record()])
    assert not Report(tmp_path, []).stderr
