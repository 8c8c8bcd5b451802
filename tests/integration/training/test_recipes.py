"""Schedules, --config and the shipped recipes, --target-accuracy and --dry-run."""

import re
import shutil

import pytest
import tomllib
import torch
from harness import ROOT, TINY, TRAINER, record, run, splits, trainer
from survival import ONE_STEP, large_split, newest_state, results, snapshot, state, train

STEPS = 4  # An epoch, with these flags:
FEW_STEPS = ["--batch-size", 32]


def rates(folder):
    """Of each epoch's last step."""
    return [epoch["learning_rate"] for epoch in newest_state(folder)["epochs"]]


def pytorchs_rates(make_scheduler, rate, count):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=rate)
    scheduler, found = make_scheduler(optimizer), []
    for _ in range(count):
        found.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return found


def test_cosine_is_pytorchs_after_a_linear_warmup(demo_data, tmp_path):
    flags = ["--lr", 0.02, "--lr-schedule", "cosine", "--warmup-epochs", 2, "--warmup-start", 0.1]
    train(demo_data, tmp_path, *FEW_STEPS, "--epochs", 5, *flags)
    cosine = pytorchs_rates(
        lambda it: torch.optim.lr_scheduler.CosineAnnealingLR(it, 3 * STEPS), 0.02, 3 * STEPS
    )
    assert rates(tmp_path) == pytest.approx([0.011, 0.02, *cosine[STEPS - 1 :: STEPS]])


@pytest.mark.parametrize("steps", [[1, 3], []])
def test_steps_are_pytorchs(demo_data, tmp_path, steps):
    flags = ["--lr-steps", ",".join(map(str, steps)), "--lr-gamma", 0.5, "--warmup-epochs", 0]
    train(demo_data, tmp_path, *FEW_STEPS, "--epochs", 4, *flags)
    expected = pytorchs_rates(lambda it: torch.optim.lr_scheduler.MultiStepLR(it, steps, 0.5), 0.0125, 4)
    assert rates(tmp_path) == pytest.approx(expected)


def test_lr_is_the_peak_on_any_ranks_and_a_short_warmup_stops_there(demo_data, tmp_path):
    flags = ["--lr", 0.03, "--warmup-epochs", 0.25, "--warmup-start", 0]
    train(demo_data, tmp_path, "--epochs", 1, *flags, ranks=2)
    assert rates(tmp_path) == [0.03]


def test_a_recipe_resumes_to_the_same_bits_and_names_what_changes(demo_data, tmp_path):
    flags = ["--epochs", 2, "--stem", "small", "--lr-schedule", "cosine", "--warmup-epochs", 1, "--nesterov"]
    flags += ["--optimizer", "lars", "--lr", 1, "--label-smoothing", 0.1, "--zero-init-residual", *FEW_STEPS]
    train(demo_data, tmp_path / "undisturbed", *flags)
    train(demo_data, tmp_path, *flags, *ONE_STEP, expect=75)
    (only_warning,) = train(demo_data, tmp_path, *flags).err.splitlines()
    assert "leaves only 4 step(s) an epoch" in only_warning
    assert results(tmp_path) == results(tmp_path / "undisturbed")

    (error,) = train(demo_data, tmp_path, *flags, "--stem", "standard", expect=2).errors
    assert "is a checkpoint with --stem small, not standard" in error
    changes = train(demo_data, tmp_path, *flags, "--epochs", 3, "--nesterov=false", "--allow-changes").out
    assert "paces the schedule, was 2" in changes and "--nesterov was true" in changes


def test_a_checkpoint_from_before_an_option_had_its_default(demo_data, tmp_path):
    shutil.copy(
        ROOT / "tests/fixtures/checkpoint-format-1.safetensors", tmp_path / "checkpoint-midway-a.safetensors"
    )
    (error,) = train(demo_data, tmp_path, "--stem", "small", expect=2).errors
    assert "--stem standard, not small" in error
    assert train(demo_data, tmp_path, "--dry-run").err == ""
    assert "--nesterov was false" in train(demo_data, tmp_path, "--dry-run", "--nesterov", expect=2).err


def plan(data, folder, *flags, program=TRAINER):
    """What --dry-run prints between the rank table and the memory."""
    command = [program, "--no-cuda", "--threads", 1, "--train-dir", data / "train", "--dry-run", *flags]
    return re.search(r"^trainer \S.*?: (.*)\nMemory", run(command, folder).out, re.M | re.S)[1]


def test_the_reference_recipe_is_the_defaults(demo_data, tmp_path):
    with open(ROOT / "recipes/reference.toml", "rb") as file:
        settings = tomllib.load(file)
    shown = run([TRAINER, "train", "--help"], tmp_path).out
    for name, value in settings.items():
        default = re.search(rf"^ +--{name} [^\[]*\[(.*?)\]", shown, re.M | re.S)[1]
        assert default == (",".join(map(str, value)) if isinstance(value, list) else str(value))
    assert "resnet50 at 224 px" in plan(demo_data, tmp_path, "--config", "reference", "--batch-size", 2)


def test_the_installed_tiny_imagenet_recipe(demo_data, tmp_path, prefix):
    data = tmp_path / "tiny-imagenet"  # A folder of that name does not hide the recipe.
    large_split(demo_data, data / "train", 256)
    flags = ["--batches-per-allreduce", 64, "--config", "tiny-imagenet"]
    shown = plan(data, tmp_path, *flags, program=prefix / "bin/trainer")
    assert "resnet50 (small stem) at 64 px" in shown
    assert "global batch 256 = 1 rank(s) x 64 batch(es) x 4" in shown
    assert "momentum 0.9, decay 0.0001" in shown
    assert "Rate: from 0.002 to 0.2 in 5 epoch(s), then down a cosine to 0" in shown
    assert "Steps: 1 an epoch, 50 in 50 epoch(s)" in shown


SETTINGS = 'model = "tiny"\nimage-size = 32  # px\n\nnesterov = true\nlr-steps = [2, 4]\nlog-dir = "é #😀"\n'
SAVED_AS = {
    "plain": SETTINGS.encode(),
    "notepad": SETTINGS.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
    "powershell": SETTINGS.replace("\n", "\r\n").encode("utf-16"),
    "pasted": SETTINGS.replace(" = ", "\xa0=\t").encode(),
    "flags": "--model tiny\n--image_size=32\n--nesterov\n--lr-steps 2,4\n--log-dir 'é #😀'\n".encode(),
    "yaml": SETTINGS.replace(" = ", ": ").replace("true", "True").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_flags_override_the_file_wherever_they_stand(demo_data, tmp_path, form):
    (tmp_path / "my.toml").write_bytes(b"epochs = 7\nwd = 0.5\nglobal-batch-size = 16\n")
    (tmp_path / "more.toml").write_bytes(SAVED_AS[form])
    flags = ["--epochs", 1, "--config", "my.toml", "--config=more.toml", "--batch-size", 64]
    trainer([*splits(demo_data), "--no-cuda", "--threads", 1, *flags], tmp_path)
    expected = {"epochs": 1, "wd": 0.5, "global_batch_size": 64, "model": "tiny", "image_size": 32}
    expected |= {"nesterov": True, "lr_steps": "2,4", "log_dir": "é #😀"}
    assert record(tmp_path)["config"].items() >= expected.items()


def test_a_flag_overrides_the_files_settings_that_depend_on_it(demo_data, tmp_path):
    (tmp_path / "my.toml").write_text("lr-steps = [2]\nlr-gamma = 0.5\noptimizer = lars\nlars-trust = 0.02\n")
    flags = [*TINY, "--config", "my.toml", "--lr-schedule", "cosine", "--optimizer", "sgd"]
    shown = plan(demo_data, tmp_path, *flags)
    assert "Optimiser: sgd" in shown and "down a cosine" in shown
    (error,) = train(demo_data, tmp_path, *flags, "--lr-gamma", 0.2, expect=2).errors
    assert "no effect" in error


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("momentun = 0.9", "did you mean --momentum?"),
        ("weight_decay = 1e-4", "did you mean --wd?"),
        ("lr = 0,2", "--lr cannot be '0,2'"),
        ("epochs =", "epochs needs a value"),
        ("nesterov:", "nesterov needs a value"),
        ("save_weights: null", "null is no value"),
        ("save_weights = False", "takes a path, not False"),
        ("log_dir: *logs", "anchors"),
        ("log-dir = logs ; mine", "one setting on a line"),
        ("nesterov = maybe", "--nesterov"),
        ("[optimizer]", "no sections"),
        ('{"epochs": 3}', "NAME = VALUE"),
        ("--log-dir logs --epochs 3", "one setting on a line"),
        ('log-dir = "logs', "not closed"),
        ("log-dir = $SCRATCH/logs", "not expanded"),
        ("config = my.toml", "cannot name another"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    (tmp_path / "my.toml").write_text(f"# Mine\n{line}\n")
    (error,) = trainer(["--config", "my.toml"], tmp_path, expect=2).errors
    assert "my.toml, line 2: " in error and words in error


def test_bench_takes_a_recipes_step(tmp_path):
    flags = ["--no-cuda", "--config", "tiny-imagenet", "--batches-per-allreduce", 64, "--dry-run"]
    shown = trainer(["bench", *flags], tmp_path).out
    assert "resnet50 (small stem) at 64 px" in shown and "global batch 256" in shown
    (error,) = trainer(["bench", *flags, "--epochs", 1], tmp_path, expect=2).errors
    assert "has no flag --epochs" in error


def test_eval_takes_the_file_that_trained_the_weights(demo_data, tmp_path):
    (tmp_path / "my.toml").write_text(f"epochs = 1\nnesterov = true\nval-dir = '{demo_data}/val'\n")
    train(demo_data, tmp_path, "--config", "my.toml")
    flags = ["--no-cuda", "--config", "my.toml", "--weights", "weights.safetensors"]
    assert "32 images  " in trainer(["eval", *flags], tmp_path).out


def test_the_target_stops_the_run_and_is_timed_across_jobs(demo_data, tmp_path):
    train(demo_data, tmp_path / "whole", *FEW_STEPS, "--epochs", 6)
    top1 = [epoch["val_top1"] for epoch in record(tmp_path / "whole")["epochs"]]
    target = max(top1[:5])
    reached_in = top1.index(target) + 1
    assert reached_in > 1

    flags = [*FEW_STEPS, "--target-accuracy", f"{100 * target}%"]
    assert "was not reached in 1 epoch" in train(demo_data, tmp_path, *flags, "--epochs", 1).out
    assert record(tmp_path)["target"] == {"top1": target, "reached": False}
    flags += ["--epochs", 6, "--results-dir", "second/results", "--checkpoint-minutes", 1e-9]
    assert f"top-1 in epoch {reached_in}, after" in train(demo_data, tmp_path, *flags).out
    written = record(tmp_path / "second")
    epochs = written["epochs"]
    assert (written["status"], len(epochs), written["target"]["epoch"]) == (
        "completed",
        reached_in,
        reached_in,
    )
    assert all(epoch["val_seconds"] > 0 for epoch in epochs)
    assert written["target"]["training_seconds"] == pytest.approx(sum(epoch["seconds"] for epoch in epochs))
    assert written["target"]["seconds"] == pytest.approx(
        sum(it["seconds"] + it["val_seconds"] for it in epochs)
    )

    before = snapshot(tmp_path)
    assert not any("midway" in name for name in before)
    assert "raise --target-accuracy" in train(demo_data, tmp_path, *flags, ranks=2).out
    assert snapshot(tmp_path) == before


def test_a_dry_run_foretells_the_run_and_writes_nothing(demo_data, tmp_path):
    flags = [
        *TINY,
        *splits(demo_data),
        "--epochs",
        3,
        "--batch-size",
        12,
        "--save-weights",
        "out/w.safetensors",
    ]
    flags += ["--node-local-storage", "--root-dir", tmp_path / "disk"]
    shown = trainer([*flags, "--dry-run"], tmp_path, ranks=2).out
    assert list(tmp_path.iterdir()) == []
    assert shown.count("Steps: 5 an epoch, 15 in 3 epoch(s)") == 1
    planned = int(re.search(r"^Memory: (\d+) MB of \d+ MB", shown, re.M)[1])
    (error,) = trainer([*flags, "--dry-run", "--memory-limit-mb", planned - 1], tmp_path, 2, expect=2).errors
    assert f"needs {planned} MB" in error

    trainer(flags, tmp_path, ranks=2)
    assert state(tmp_path / "checkpoint-3.safetensors")["steps"] == 15
    assert 2 * record(tmp_path)["peak_rss_mb"] <= planned

    (tmp_path / "checkpoint-3.safetensors").write_bytes(b"damaged")
    before = snapshot(tmp_path)
    result = trainer([*flags, "--dry-run"], tmp_path, ranks=2)
    assert "5 an epoch, 5 left" in result.out
    assert "damaged checkpoint ./checkpoint-3.safetensors" in result.err
    assert snapshot(tmp_path) == before
