"""No output takes the place of an input or of another output, however its path is spelt."""

import json
import os
import shutil
import subprocess

import pytest
from harness import TINY, TRAINER, environment, record, run, splits, trainer

TRAIN = [*TINY, "--train-dir", "train.pack", "--val-dir", "val", "--epochs", 2]
EVAL = ["eval", "--no-cuda", "--threads", 1, "--weights", "w.st", "--val-dir", "val"]
IMAGE = "val/images/val_0.JPEG"


@pytest.fixture(scope="module")
def inputs(demo_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(demo_data / "val", folder / "val")
    trainer(["pack", demo_data / "train", "train.pack"], folder)
    trainer([*TRAIN, "--epochs", 1, "--save-weights", "w.st", "--record", "train.json"], folder)
    (folder / "run.toml").write_text("record = 'train.json'\nepochs = 1\n")
    (folder / "labels.txt").write_text("")
    (folder / "link").symlink_to("w.st")
    (folder / "dangling").symlink_to("new.st")
    (folder / "here").symlink_to(".")
    (folder / "hard").hardlink_to(folder / "checkpoint-1.safetensors")
    (folder / "picture").symlink_to(IMAGE)
    return folder


def contents(folder):
    paths = [os.path.join(top, name) for top, folders, files in os.walk(folder) for name in folders + files]
    return {
        path: (os.lstat(path).st_ino, os.path.isfile(path) and os.stat(path).st_mtime_ns) for path in paths
    }


CLASHES = [
    (TRAIN, "--init-weights w.st --record w.st", "w.st, which is --init-weights"),
    (TRAIN, "--init-weights w.st --record link", "w.st, which is --init-weights"),
    (TRAIN, "--init-weights link --save-weights here/missing/../w.st", "link, which is --init-weights"),
    (TRAIN, "--save-weights val/../train.pack", "train.pack, which is --train-dir"),
    (TRAIN, "--save-weights checkpoint-1.safetensors", "--checkpoint-format needs"),
    (TRAIN, "--save-weights hard", "--checkpoint-format needs"),
    (TRAIN, "--record here/checkpoint-77.safetensors", "--checkpoint-format needs"),
    (TRAIN, "--record checkpoint-midway-b.safetensors", "--checkpoint-format needs"),
    (TRAIN, "--checkpoint-format a/1{epoch:03d}/c --record a/1002/c", "--checkpoint-format needs"),
    (TRAIN, "--checkpoint-format new/{epoch} --save-weights new", "--checkpoint-format needs"),
    (TRAIN, "--init-weights checkpoint-1.safetensors --keep-checkpoints 1", "which is --init-weights"),
    (TRAIN, "--save-weights new.st --record dangling", "new.st, which is --save-weights"),
    (TRAIN, "--record t.json --timeline-filename ./t.json", "t.json, which is --record"),
    (TRAIN, "--save-weights results", "a folder that --results-dir needs"),
    (TRAIN, "--config run.toml --record run.toml", "run.toml, which is --config"),
    (TRAIN, "--val-labels labels.txt --timeline-filename labels.txt", "which is --val-labels"),
    (TRAIN, "--save-weights picture", "an image of"),
    (EVAL, "--predictions val/val_annotations.txt", "the labels of --val-dir"),
    (EVAL, "--val-dir val/images --predictions val/val_annotations.txt", "the labels of --val-dir"),
    (EVAL, f"--record {IMAGE}", "an image of --val-dir"),
    (EVAL, "--record link", "w.st, which is --weights"),
    (EVAL, "--config run.toml", "train.json, is that of trainer train"),
    (["bench", *TINY], "--train-dir train.pack --record train.pack", "which is --train-dir"),
    (["pack"], "train.pack here/train.pack", "would overwrite its source"),
]


@pytest.mark.parametrize(("command", "flags", "words"), CLASHES, ids=[flags for _, flags, _ in CLASHES])
def test_a_clash_is_refused_before_any_work(inputs, command, flags, words):
    before = contents(inputs)
    for more in [[], ["--dry-run"]] if command is TRAIN else [[]]:
        (error,) = trainer([*command, *flags.split(), *more], inputs, expect=2).errors
        assert words in error
    assert contents(inputs) == before


def test_the_log_is_an_output_too(inputs, tmp_path):
    with open(tmp_path / "log", "w") as log:
        command = [TRAINER, *map(str, EVAL), "--predictions", "/dev/stdout"]
        subprocess.run(command, cwd=inputs, env=environment(), stdout=log, stderr=log, timeout=60)
    assert "which is standard output" in (tmp_path / "log").read_text()


def test_a_dry_run_checks_the_outputs_and_makes_no_folder(demo_data, tmp_path):
    command = [*TINY, "--train-dir", demo_data / "train", "--dry-run"]
    outputs = {
        flag: f"{flag[2:]}/deep/{{epoch}}" for flag in ("--checkpoint-format", "--save-weights", "--record")
    }
    trainer([*command, *sum(outputs.items(), ())], tmp_path)
    assert not list(tmp_path.iterdir())
    for flag in [*outputs, "--results-dir", "--log-dir", "--timeline-filename"]:
        (error,) = trainer([*command, flag, "/proc/new/{epoch}"], tmp_path, expect=2).errors
        assert "cannot write /proc/new" in error and flag in error
    (error,) = trainer(["bench", *TINY, "--dry-run", "--results-dir", "/proc/new"], tmp_path, expect=2).errors
    assert "--results-dir" in error


def test_links_are_written_through(demo_data, tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "scratch/w").touch()
    links = {"w.st": "scratch/w", "r.json": "scratch/r", "t.pack": "scratch/t", "chain": "r.json"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    trainer(["pack", demo_data / "train", "t.pack"], tmp_path)
    trainer(
        [*TINY, "--train-dir", "t.pack", "--epochs", 1, "--save-weights", "w.st", "--record", "chain"],
        tmp_path,
    )
    assert all((tmp_path / name).is_symlink() for name in links)
    assert sorted(os.listdir(tmp_path / "scratch")) == ["r", "t", "w"]
    assert b"fc.weight" in (tmp_path / "scratch/w").read_bytes()
    assert json.loads((tmp_path / "scratch/r").read_text())["status"] == "completed"


def test_a_tilde_is_the_home_folder(demo_data, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/run.toml").write_text("save-weights = '~/w.st'")
    flags = [
        "--config=~/run.toml",
        "--checkpoint-format",
        "~/run/{epoch}",
        "--results-dir=~/results",
        "--log-dir",
        "",
    ]
    run(
        [TRAINER, *TINY, "--train-dir", demo_data / "train", "--epochs", 1, *flags],
        tmp_path,
        env={"HOME": tmp_path / "home"},
    )
    assert os.listdir(tmp_path) == ["home"] and record(tmp_path / "home")
    assert (tmp_path / "home/run/1").exists() and (tmp_path / "home/w.st").exists()


def test_an_output_folder_among_the_classes_is_refused(demo_data):
    for command, words in ("train", "--log-dir would make the folder logs"), ("bench", "--results-dir would"):
        assert words in trainer([command, *TINY, "--train-dir", "."], demo_data / "train", expect=2).errors[0]


@pytest.mark.parametrize(
    "flag", ["--save-weights", "--save-best", "--record", "--mllog", "--timeline-filename"]
)
def test_an_output_replaces_only_its_own_kind_and_keeps_the_mode(demo_data, tmp_path, flag):
    def write(name, **options):
        own = ["--checkpoint-format", name + "{epoch}", "--epochs", 1, flag, "out"]
        return trainer([*TINY, *splits(demo_data), *own], tmp_path, **options)

    out = tmp_path / "out"
    out.write_text('{"my": "notes"}')
    assert "not such a file of trainer's" in write("a", expect=2).errors[0]
    assert out.read_text() == '{"my": "notes"}'
    out.write_text("")
    out.chmod(0o640)
    write("a")
    write("b")
    assert out.stat().st_size > 0 and out.stat().st_mode & 0o777 == 0o640
