"""The classes are those that the user meant, or the run is refused."""

import csv
import json
import shutil

import pytest
from harness import TINY, record, splits, trainer
from safetensors.numpy import load_file, save_file

PLAN = [*TINY, "--batch-size", 1, "--dry-run"]
TRAIN = [*TINY, "--batch-size", 2, "--epochs", 1, "--save-weights", "w.st"]


@pytest.fixture
def put(demo_data, tmp_path):
    """Returns a function that puts another image at each of its paths."""
    images = iter(sorted((demo_data / "train").rglob("*.JPEG")))

    def put_images(*paths):
        for path in paths:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(next(images), tmp_path / path)

    return put_images


def evaluate(folder, weights, split, *more):
    """Returns the result, and the label of each file."""
    flags = ["--weights", weights, "--val-dir", split, "--image-size", 32, "--predictions", "p.csv"]
    result = trainer(["eval", "--no-cuda", "--threads", 1, *flags, *more], folder)
    with open(folder / "p.csv", errors="surrogateescape") as file:
        return result, {row["file"]: int(row["label"]) for row in csv.DictReader(file)}


def test_start_up_prints_the_classes_and_a_sound_set_gets_no_warning(demo_data, put, tmp_path):
    result = trainer([*PLAN, *splits(demo_data)], tmp_path, ranks=2)
    assert result.out.count("Found 4 classes, with 32 image(s) each: n00000000, n00000001,") == 1
    assert "images" not in result.err and "class" not in result.err
    put(*(f"t/{letter}/1.jpg" for letter in "abcdefghijkl"), "t/f/2.jfif", "t/f/3.GIF")
    assert (
        "12 classes, with 1 image(s) in a to 3 in f: a, b, c, ..., k, l"
        in trainer([*PLAN, "--train-dir", "t"], tmp_path).out
    )


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ("t/photos/a/1.jpg t/photos/b/1.jpg", "did you mean t/photos?"),
        ("t/Train/a/1.jpg t/Test/a/1.jpg", "/t/Train"),
        ("t/seg_train/a/1.jpg t/seg_test/a/1.jpg t/seg_pred/1.jpg", "/t/seg_train"),
    ],
)
def test_a_folder_that_looks_like_a_mistake_is_refused(put, tmp_path, paths, words):
    put(*paths.split())
    assert words in trainer([*PLAN, "--train-dir", "t"], tmp_path, expect=2).err


def test_one_class_can_be_packed_and_timed(put, tmp_path):
    put("t/a/1.jpg", "t/a/2.jpg")
    trainer(["pack", "t", "p"], tmp_path)
    trainer(["bench", *PLAN, "--train-dir", "p"], tmp_path)


def test_classes_that_only_sound_like_splits_are_classes(put, tmp_path):
    put(*(f"t/{name}/1.jpg" for name in ("bullet_train", "bus", "car", "test_tube")))
    assert "split" not in trainer([*PLAN, "--train-dir", "t"], tmp_path).err


def test_validation_on_training_images_is_refused(demo_data, put, tmp_path):
    flags = [*PLAN, "--train-dir", demo_data / "train", "--val-dir"]
    (error,) = trainer([*flags, demo_data / "train"], tmp_path, expect=2).errors
    assert "are training images too" in error and f"did you mean --val-dir {demo_data / 'val'}?" in error
    put("v/n00000000/renamed.jpg")
    assert "are training images too" in trainer([*flags, "v"], tmp_path, expect=2).errors[0]


def test_numbered_folders_are_the_outputs_of_published_weights(put, tmp_path):
    put(*(f"named/{letter}/1.jpg" for letter in "abcdefghijkl"), *(f"numbered/{n}/1.jpg" for n in range(12)))
    trainer([*TRAIN, "--train-dir", "named"], tmp_path)
    given = load_file(tmp_path / "w.st")
    save_file(given, tmp_path / "published.st")
    in_order = {f"{n}/1.jpg": n for n in range(12)}
    assert evaluate(tmp_path, "w.st", "numbered")[1] == in_order
    # Weights without names may have learned these folders in the order of text.
    scoring = ["eval", "--no-cuda", "--weights", "published.st", "--val-dir", "numbered"]
    assert "with --classes" in trainer(scoring, tmp_path, expect=2).errors[0]
    (tmp_path / "numbers").write_text("\n".join(map(str, range(12))))
    assert evaluate(tmp_path, "published.st", "numbered", "--classes", "numbers")[1] == in_order

    (tmp_path / "config.json").write_text(json.dumps({"label_names": list(map(str, range(12)))}))
    tuning = ["--init-weights", "published.st", "--base-lr", 0, "--checkpoint-format", "tuned-{epoch}"]
    trainer([*TRAIN, "--train-dir", "numbered", *tuning], tmp_path)
    order = sorted(range(12), key=str)
    for name in ("fc.weight", "fc.bias"):
        assert (load_file(tmp_path / "w.st")[name] == given[name][order]).all()
    # These weights name their classes, which are in sorted order.
    assert evaluate(tmp_path, "w.st", "numbered")[1] == {f"{n}/1.jpg": order.index(n) for n in range(12)}


def test_class_names_survive_in_any_encoding_and_normal_form(put, tmp_path):
    put("t/caf\u00e9/1.jpg", "t/th\udce8/1.jpg", "t/th\udce9/1.jpg", "v/cafe\u0301/1.jpg", "v/th\udce9/1.jpg")
    for epochs in (1, 2):
        trainer([*TRAIN, "--train-dir", "t", "--val-dir", "v", "--epochs", epochs], tmp_path)
    assert evaluate(tmp_path, "w.st", "v")[1] == {"cafe\u0301/1.jpg": 0, "th\udce9/1.jpg": 2}


def test_kaggles_imagenet_works_as_it_comes(put, tmp_path):
    base = "ILSVRC/Data/CLS-LOC"
    put(
        f"{base}/train/n01/1.JPEG", f"{base}/train/n02/1.JPEG", f"{base}/val/v_1.JPEG", f"{base}/val/v_2.JPEG"
    )
    solution = "ImageId,PredictionString\nv_2,n01 1 2 30 40 n01 5 6 7 8 \nv_1,n02 1 2 30 40 \n"
    (tmp_path / "LOC_val_solution.csv").write_text(solution)
    (tmp_path / "LOC_synset_mapping.txt").write_text("n02 tench, Tinca tinca\nn01 goldfish\n")
    (tmp_path / "val").symlink_to(f"{base}/val")
    trainer([*TRAIN, *splits(tmp_path / base)], tmp_path)
    assert record(tmp_path)["data"]["val_images"] == 2
    assert evaluate(tmp_path, "w.st", "val")[1] == {"v_1.JPEG": 1, "v_2.JPEG": 0}
    save_file(load_file(tmp_path / "w.st"), tmp_path / "published.st")
    assert evaluate(tmp_path, "published.st", "val", "--classes", "LOC_synset_mapping.txt")[1] == {
        "v_1.JPEG": 0,
        "v_2.JPEG": 1,
    }


def test_val_labels_must_list_the_images_that_are_there(put, tmp_path):
    put("t/cat/1.jpg", "t/dog/2.jpg", "v/1.jpg", "v/2.png")
    trainer([*TRAIN, "--train-dir", "t"], tmp_path)
    (tmp_path / "labels").write_text("id,by,pet\n1,x,dog\n2,y,cat\n3,x,cat\n")
    listed = ["--val-labels", "labels", "--label-column", "pet"]
    assert evaluate(tmp_path, "w.st", "v", *listed, "--skip-bad-images")[1] == {"1.jpg": 1, "2.png": 0}
    flags = [*PLAN, "--train-dir", "t", "--val-dir", "v", *listed]
    assert "names 1 image(s) that" in trainer(flags, tmp_path, expect=2).err
    put("v/4.jpg")
    (error,) = trainer(flags, tmp_path, expect=2).errors
    assert "no line gives a class to 4.jpg" in error
