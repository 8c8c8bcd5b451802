"""The programs in datasets/: the download, against a server on loopback, and the demo set."""

import functools
import hashlib
import http.server
import os
import threading
import zipfile

import pytest
import torch
from data_probe import load, probe
from harness import BIN, ROOT, run
from PIL import Image

FILES = ["train/n1/images/n1_0.JPEG", "val/images/val_0.JPEG", "val/val_annotations.txt", "wnids.txt"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def fetch(tmp_path):
    """Runs the script against a small archive. Later flags override the right address and checksum."""
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in [*FILES, "test/images/test_0.JPEG"]:
            archive.writestr(f"tiny-imagenet-200/{name}", name)
    whole = (tmp_path / "set.zip").read_bytes()
    (tmp_path / "half.zip").write_bytes(whole[: len(whole) // 2])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def fetch(*flags, archive="set.zip"):
            url = f"http://127.0.0.1:{server.server_port}/{archive}"
            script = ROOT / "datasets/fetch-tiny-imagenet.sh"
            md5 = hashlib.md5(whole).hexdigest()
            command = [script, "my data", "--url", url, f"--md5={md5}", *flags]
            return run(command, tmp_path, expect=None, env={"no_proxy": "127.0.0.1"})

        yield fetch
        server.shutdown()


def test_fetch_unpacks_once_and_leaves_nothing_else(fetch, tmp_path):
    assert fetch().code == 0
    assert contents(tmp_path / "my data") == {f"tiny-imagenet-200/{name}": name.encode() for name in FILES}
    again = fetch(archive="absent.zip")
    assert again.code == 0
    assert "already there" in again.out


@pytest.mark.parametrize(
    ("archive", "message"), [("half.zip", "MD5 is"), ("absent.zip", "could not download")]
)
def test_a_failed_fetch_leaves_nothing(fetch, tmp_path, archive, message):
    result = fetch(archive=archive)
    assert result.code == 1
    assert message in result.err
    assert os.listdir(tmp_path / "my data") == []


def test_fetch_refuses_bad_usage_and_a_folder_in_its_way(fetch, tmp_path):
    assert [fetch(word).code for word in ("--fast", "--md5", "second")] == [2, 2, 2]
    (tmp_path / "my data/tiny-imagenet-200/mine").mkdir(parents=True)
    assert "move it away" in fetch().err


def make_demo_data(folder, *flags):
    return run([BIN / "make-demo-data", folder, *flags], folder.parent, expect=None)


def test_demo_data_repeats_and_replaces_only_itself(tmp_path):
    flags = ["--classes", "3", "--train-per-class", "20", "--val-per-class", "2"]
    make_demo_data(tmp_path / "a", "--classes", "4", "--train-per-class", "1")
    assert [make_demo_data(tmp_path / name, *flags).code for name in "ab"] == [0, 0]
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    modes = [Image.open(path).mode for path in tmp_path.glob("a/*/**/*.JPEG")]
    assert (len(modes), set(modes)) == (66, {"L", "RGB"})
    assert make_demo_data(tmp_path).code == 2
    assert make_demo_data(tmp_path / "c", "--classes", "0").code == 2


@pytest.mark.parametrize("is_listed", [True, False], ids=["today's", "an earlier release's"])
@pytest.mark.parametrize("name", ["train/cat.jpg", "val/images/val_0.JPEG", "wnids.txt"])
def test_demo_data_deletes_nothing_that_was_added_or_changed(tmp_path, name, is_listed):
    flags = ["--classes", 2, "--train-per-class", 1, "--val-per-class", 1]
    make_demo_data(tmp_path, *flags)
    if not is_listed:
        (tmp_path / ".demo-data").write_text("")
    (tmp_path / "notes.txt").write_text("mine")
    assert make_demo_data(tmp_path, *flags).code == 0
    (tmp_path / name).write_bytes((tmp_path / "val/images/val_1.JPEG").read_bytes())
    before = contents(tmp_path)
    result = make_demo_data(tmp_path, *flags)
    assert result.code == 2 and name in result.err
    assert contents(tmp_path) == before and "notes.txt" in before


def test_demo_data_takes_abbreviations_as_getopt_does(tmp_path):
    result = run([BIN / "make-demo-data", "--c", 2, "--train=3", "--v", 1, "--", "-a"], tmp_path)
    assert result.out == "Generated 8 images of 2 classes in -a\n"


def test_demo_classes_survive_augmentation(tmp_path):
    make_demo_data(tmp_path, "--train-per-class", "30", "--val-per-class", "10")

    def colours_and_labels(split, transform):
        colours = load(split, transform, 32).mean((2, 3))
        labels = [int(line.split("\tn")[1]) for line in probe("list", split).stdout.splitlines()]
        return colours - colours.mean(1, keepdim=True), torch.tensor(labels)

    known, known_labels = colours_and_labels(tmp_path / "train", "random_crop")
    unknown, labels = colours_and_labels(tmp_path / "val", "center_crop")
    assert (known_labels[torch.cdist(unknown, known).argmin(1)] == labels).float().mean() > 0.8
