"""Real TOML in --config, a site's --default settings, and training files given to other commands."""

import json

import pytest
import tomllib
from harness import TINY, record, splits, trainer
from survival import train

TOML = {
    "a list over several lines": "lr-steps = [\n  2,  # first\n  # and then\n  4,\n]\n",
    "escapes": 'log-dir = "a\\tb \\"c\\" \\\\ \\u00e9 \\U0001F600"\n',
    "a literal string": "log-dir = 'logs\\new $HOME #1'\n",
    "a string over several lines": 'log-dir = """\nlogs/\\\n   epochs = 3"""\n',
    "a quoted key": '"lr-gamma" = 0.5\n',
    "signs, exponents and separators": "seed = +1_000\nwd = 1E-3\n",
    "other bases": "seed = 0xdead_BEEF\nval-batch-size = 0o10\nmomentum = 0b1\n",
}


@pytest.mark.parametrize("case", TOML)
def test_toml_means_what_pythons_reader_says(demo_data, tmp_path, case):
    (tmp_path / "my.toml").write_text(TOML[case])
    trainer([*TINY, *splits(demo_data), "--config", "my.toml", "--epochs", 1, "--batch-size", 128], tmp_path)
    written = record(tmp_path)["config"]
    for name, value in tomllib.loads(TOML[case]).items():
        expected = ",".join(map(str, value)) if isinstance(value, list) else value
        assert written[name.replace("-", "_")] == expected


def test_a_path_that_is_not_utf8_keeps_its_bytes(demo_data, tmp_path):
    (tmp_path / "my.toml").write_bytes(b'log-dir = "caf\xe9"\n')
    trainer([*TINY, *splits(demo_data), "--config", "my.toml", "--epochs", 1, "--batch-size", 128], tmp_path)
    assert (tmp_path / "caf\udce9").is_dir()


def test_a_default_gives_way_to_files_and_flags_wherever_it_stands(demo_data, tmp_path):
    (tmp_path / "my.toml").write_text("wd = 0.25\n")
    defaults = [
        "--default",
        "wd=0.5",
        "--default=epochs=7",
        "--default",
        "log_dir=a b=$c",
        "--default",
        "nesterov",
    ]
    trainer([*TINY, *splits(demo_data), "--epochs", 1, "--config", "my.toml", *defaults], tmp_path)
    expected = {"wd": 0.25, "epochs": 1, "log_dir": "a b=$c", "nesterov": True}
    assert record(tmp_path)["config"].items() >= expected.items()
    (error,) = trainer(["--default", "epoch=1"], tmp_path, expect=2).errors
    assert "did you mean --epochs?" in error


def test_default_validation_images_go_only_with_the_default_training_images(demo_data, tmp_path):
    site = [
        *TINY,
        "--dry-run",
        f"--default=train-dir={demo_data}/train",
        f"--default=val-dir={demo_data}/val",
    ]
    assert "128 training and 32 validation" in trainer(site, tmp_path).out
    assert (
        "128 training and 0 validation" in trainer([*site, "--train-dir", demo_data / "train"], tmp_path).out
    )


def test_eval_takes_a_file_with_every_setting_of_a_training(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 1)
    trained = record(tmp_path)
    settings = {name: value for name, value in trained["config"].items() if value and name != "scaling"}
    settings |= {"batch_size": "auto", "autotune": True, "results_dir": "eval/results"}
    (tmp_path / "my.toml").write_text(
        "".join(f"{name} = {json.dumps(it)}\n" for name, it in settings.items())
    )
    trainer(["eval", "--config", "my.toml", "--weights", "weights.safetensors"], tmp_path)
    assert record(tmp_path / "eval")["evaluation"]["loss"] == trained["epochs"][0]["val_loss"]
    (error,) = trainer(["eval", "--batch-size", "auto"], tmp_path, expect=2).errors
    assert "--batch-size cannot be 'auto'" in error
