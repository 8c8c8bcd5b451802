"""The timeline, and what it shows of when buckets are sent."""

import re

import pytest
from exchange import EMULATED_GPUS, bench, flags_id, timeline_spans, train
from harness import TRAINER, needs_emulator, on_both_backends, record, run, trainer
from survival import results, unlike_ranks


@on_both_backends
def test_buckets_that_wait_for_the_next_forward_pass_change_no_bit(demo_data, tmp_path, backend):
    flags = ["--batch-size", 16, "--fusion-threshold-mb", 0, "--timeline-filename", "trace.json"]
    train(demo_data, tmp_path / "late", *flags, backend=backend)
    (tracks, _) = timeline_spans(tmp_path / "late/trace.json").values()
    phases = " ".join(span["name"] for span in tracks["phases"])
    assert len(re.findall("optimizer (wait for ranks )?forward", phases)) == 3  # In every step but the first.
    # One bucket is never late, and a sum of two terms has no order.
    train(demo_data, tmp_path / "eager", *flags, "--fusion-threshold-mb", 100, backend=backend)
    assert results(tmp_path / "late") == results(tmp_path / "eager")


@pytest.mark.parametrize("flags", [[], ["--sync-batch-norm"], ["--fusion-threshold-mb", 100]], ids=flags_id)
def test_one_ranks_record_has_the_bytes_that_two_send_after_the_step(tmp_path, flags):
    command = bench(1, "--no-cuda", "--fusion-threshold-mb", 0, *flags)
    trainer([*command, "--timeline-filename", "trace.json"], tmp_path / "two", ranks=2)
    tracks, _ = timeline_spans(tmp_path / "two/trace.json").values()
    (step,) = tracks["steps"]
    buckets = tracks.get("exchange 1", []) + tracks.get("exchange 2", [])
    late = sum(span["args"]["bytes"] for span in buckets if span["ts"] >= step["ts"] + step["dur"])
    assert (late > 0) == (not flags)
    trainer(command, tmp_path / "one")
    assert record(tmp_path / "one")["model"]["late_gradient_bytes"] == late


@needs_emulator
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_no_bucket_is_late_under_loss_scaling(tmp_path, precision):
    flags = ["--backend", "cuda", "--fusion-threshold-mb", 0, "--precision", precision]
    trainer(bench(1, *flags), tmp_path, env=EMULATED_GPUS)
    assert (record(tmp_path)["model"]["late_gradient_bytes"] > 0) == (precision == "fp32")


@on_both_backends
def test_the_timeline_has_every_rank_and_part_of_a_step(demo_data, tmp_path, backend):
    train(demo_data, tmp_path, "--batch-size", 16, "--timeline-filename", "trace.json", backend=backend)
    ranks = timeline_spans(tmp_path / "trace.json")
    assert [name.split(" on ")[0] for name in ranks] == ["rank 0", "rank 1"]
    for tracks in ranks.values():
        assert [span["name"] for span in tracks["steps"]] == [f"step {n}" for n in (1, 2, 3, 4)]
        assert {span["name"] for span in tracks["phases"]} >= {"wait for data", "backward", "optimizer"}
        assert {(span["cat"], span["name"]) for span in tracks["layers"]} >= {
            ("forward", "conv1"),
            ("backward", "head"),
        }
        assert len(tracks["loader"]) == 4
        buckets = tracks["exchange 1"] + tracks.get("exchange 2", [])
        assert (
            sum(span["args"]["bytes"] for span in buckets) == 4 * record(tmp_path)["model"]["gradient_bytes"]
        )


@on_both_backends
def test_the_first_bucket_leaves_while_backward_runs(tmp_path, backend):
    # Batch norm's sums make backward wait for the exchange's thread or stream, however fast either is.
    flags = ["--backend", backend, "--sync-batch-norm", "--timeline-filename", "trace.json"]
    trainer(bench(1, *flags), tmp_path, ranks=2, env=EMULATED_GPUS)
    for tracks in timeline_spans(tmp_path / "trace.json").values():
        buckets = tracks["exchange 1"] + tracks.get("exchange 2", [])
        (first,) = (span for span in buckets if span["name"] == "allreduce bucket 0")
        (stem,) = (span for span in tracks["layers"] if (span["cat"], span["name"]) == ("backward", "conv1"))
        assert first["ts"] < stem["ts"] + stem["dur"]


def test_a_benchmark_that_is_shorter_than_average_every_averages_once(tmp_path):
    flags = ["--no-cuda", "--average-every", 100, "--timeline-filename", "trace.json"]
    trainer(bench(3, *flags), tmp_path, ranks=2)
    tracks, _ = timeline_spans(tmp_path / "trace.json").values()
    buckets = tracks.get("exchange 1", []) + tracks.get("exchange 2", [])
    weights_and_momentum = 2 * record(tmp_path)["model"]["gradient_bytes"]
    assert sum(span["args"]["bytes"] for span in buckets) == weights_and_momentum


def test_ranks_may_name_other_timelines_but_must_all_want_one(tmp_path):
    command = [TRAINER, *bench(1, "--no-cuda"), "--timeline-filename"]
    run(unlike_ranks([*command, "0.json"], [*command, "1.json"]), tmp_path)
    assert len(timeline_spans(tmp_path / "0.json")) == 2
    (error,) = run(unlike_ranks([*command, "0.json"], [*command, ""]), tmp_path, 2).errors
    assert "ranks disagree" in error


def test_the_timeline_is_bounded_and_must_be_writable(tmp_path):
    trainer(bench(200, "--no-cuda", "--timeline-filename", "trace.json"), tmp_path)
    (tracks,) = timeline_spans(tmp_path / "trace.json").values()
    assert len(tracks["steps"]) == 50
    flags = bench(1, "--no-cuda", "--timeline-filename", "trace.json/below")
    (error,) = trainer(flags, tmp_path, ranks=2, expect=2).errors
    assert "--timeline-filename" in error
