"""--mllog, held to MLPerf's own checker."""

import json
import signal

from harness import ROOT, TINY, TRAINER, finish, record, run, splits, start, trainer, wait_until

CHECKER = [
    ROOT / ".deps/envs/mlperf/bin/python",
    "-m",
    "mlperf_logging.compliance_checker",
    "--usage",
    "training",
    "--ruleset",
    "4.0.0",
]


def is_accepted(folder):
    result = run([*CHECKER, "run.log"], folder, expect=None)
    assert (result.code == 0) == ("SUCCESS" in result.out + result.err), str(result)
    return result.code == 0


def events(folder, key):
    lines = [
        json.loads(line.removeprefix(":::MLLOG ")) for line in (folder / "run.log").read_text().splitlines()
    ]
    return [line for line in lines if line["key"] == key]


def test_the_checker_accepts_a_run_and_the_log_has_its_accuracies(tmp_path, demo_data):
    trainer(
        [*TINY, *splits(demo_data), "--epochs", 2, "--base-lr", 1e-5, "--mllog", "run.log"], tmp_path, ranks=2
    )
    assert is_accepted(tmp_path)
    logged = [(event["metadata"]["epoch_num"], event["value"]) for event in events(tmp_path, "eval_accuracy")]
    assert logged == [(epoch["epoch"], epoch["val_top1"]) for epoch in record(tmp_path)["epochs"]]
    assert events(tmp_path, "global_batch_size")[0]["value"] == 16
    assert events(tmp_path, "run_stop")[0]["metadata"] == {"status": "aborted"}


def test_a_run_that_is_stopped_resumed_and_extended_leaves_one_log(tmp_path, demo_data):
    flags = [*TINY, *splits(demo_data), "--mllog", "run.log"]
    process = start([TRAINER, *flags, "--epochs", 9999], tmp_path)
    wait_until((tmp_path / "checkpoint-1.safetensors").exists)
    process.send_signal(signal.SIGUSR1)
    finish(process, expect=75)
    assert not is_accepted(tmp_path)

    epochs = len(record(tmp_path)["epochs"])
    trainer([*flags, "--epochs", epochs + 1], tmp_path)
    trainer([*flags, "--epochs", epochs + 2], tmp_path)
    assert is_accepted(tmp_path)
    assert [event["metadata"]["epoch_num"] for event in events(tmp_path, "eval_accuracy")] == list(
        range(1, epochs + 3)
    )


def test_reaching_the_target_is_a_success(tmp_path, demo_data):
    trainer([*TINY, *splits(demo_data), "--target-accuracy", "1%", "--mllog", "run.log"], tmp_path)
    assert events(tmp_path, "run_stop")[0]["metadata"] == {"status": "success"}


def test_it_needs_validation_images(tmp_path, demo_data):
    (error,) = trainer(
        [*TINY, "--train-dir", demo_data / "train", "--mllog", "run.log"], tmp_path, expect=2
    ).errors
    assert "--val-dir" in error
