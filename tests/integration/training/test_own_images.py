"""From a folder of one's own photographs to predictions, and on to PyTorch and ONNX."""

import csv
import re
import shutil
import sys
from collections import Counter

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from data_probe import noise
from harness import ROOT, emulated, on_both_backends, record, run, trainer
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

COUNTS = {"=cat": 10, "dog, large": 20, "été": 2, "lonely": 1}
CLASSES = sorted(COUNTS)
CPU = ["--no-cuda", "--threads", 1]
FINE_TUNING = ["--train-dir", "photos", "--init-weights", "published.safetensors", "--freeze", "backbone"]
FINE_TUNING += ["--val-fraction", "20%", "--image-size", 32, "--batch-size", 4, "--epochs", 2, "--lr", 0.001]
FINE_TUNING += ["--val-image-size", 40, "--val-crop", 0.8, "--test-flip", "--keep-checkpoints", 1]


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Trains a new head on the photographs."""
    folder = tmp_path_factory.mktemp("photographs")
    for label, (name, count) in enumerate(COUNTS.items()):
        (folder / "photos" / name).mkdir(parents=True)
        for number in range(count):
            noise(6, 5, 100 * label + number).resize((70, 50)).save(folder / f"photos/{name}/{number}.png")
    torch.manual_seed(0)
    save_file(torchvision.models.resnet18(num_classes=9).state_dict(), folder / "published.safetensors")
    trainer([*CPU, *FINE_TUNING, "--save-weights", "mine.safetensors"], folder)
    return folder


def infer(command, job, folder, *flags, weights="mine.safetensors", **options):
    return trainer([command, *CPU, "--weights", job / weights, *flags], folder, **options)


def probabilities_in_pytorch(job, files):
    model = torchvision.models.resnet18(num_classes=len(CLASSES)).eval()
    model.load_state_dict(load_file(job / "mine.safetensors"))
    steps = [transforms.ToTensor(), transforms.Resize(50), transforms.CenterCrop(40)]
    prepare = transforms.Compose([*steps, transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
    images = torch.stack([prepare(Image.open(job / "photos" / file)) for file in files])
    with torch.no_grad():
        return ((model(images) + model(images.flip(3))) / 2).softmax(1)


def test_only_the_head_learns(job):
    before, after = load_file(job / "published.safetensors"), load_file(job / "mine.safetensors")
    for name, tensor in before.items():
        assert name.startswith("fc.") or not tensor.is_floating_point() or torch.equal(after[name], tensor), (
            name
        )
    assert record(job)["model"]["gradient_bytes"] == 4 * (4 * 512 + 16)


@pytest.mark.parametrize("exchange", [["--fp16-allreduce"], ["--average-every", 2]])
def test_the_backbone_stays_to_the_bit_on_three_ranks(demo_data, tmp_path, exchange):
    flags = [
        *CPU,
        "--model",
        "tiny",
        "--image-size",
        16,
        "--train-dir",
        demo_data / "train",
        "--batch-size",
        8,
    ]
    trainer([*flags, "--epochs", 1, "--save-weights", "start.safetensors"], tmp_path)
    frozen = ["--freeze", "backbone", "--epochs", 2, "--ema", 0.5, "--save-weights", "end.safetensors"]
    trainer([*flags, *frozen, *exchange, "--allow-changes"], tmp_path, ranks=3)
    start, end = (load_file(tmp_path / f"{name}.safetensors") for name in ("start", "end"))
    moved = {
        name for name in start if start[name].is_floating_point() and not torch.equal(start[name], end[name])
    }
    assert moved == {"fc.weight", "fc.bias"}


def held_out(job, folder, split, *flags, weights="mine.safetensors"):
    infer("eval", job, folder, "--train-dir", split, "--predictions", "held.csv", *flags, weights=weights)
    return [row[0].removeprefix("./") for row in rows_of(folder / "held.csv")[1:]]


def test_a_share_of_each_class_is_held_out_and_eval_finds_it_again(job, tmp_path):
    assert record(job)["data"].items() >= {"train_images": 26, "val_images": 7}.items()
    files = held_out(job, tmp_path, job / "photos")
    assert Counter(file.split("/")[0] for file in files) == {"=cat": 2, "dog, large": 4, "été": 1}
    assert record(tmp_path)["evaluation"]["loss"] == record(job)["epochs"][-1]["val_loss"]

    labels = [CLASSES.index(file.split("/")[0]) for file in files]
    loss = torch.nn.functional.nll_loss(probabilities_in_pytorch(job, files).log(), torch.tensor(labels))
    assert record(tmp_path)["evaluation"]["loss"] == pytest.approx(float(loss), rel=1e-4)

    trainer(["pack", job / "photos", "photos.pack"], tmp_path)
    staging = ["--node-local-storage", "--root-dir", tmp_path / "disk"]
    assert held_out(job, tmp_path / "packed", tmp_path / "photos.pack", *staging) == files
    assert record(tmp_path / "packed")["evaluation"]["loss"] == record(tmp_path)["evaluation"]["loss"]


def test_no_held_out_image_is_trained_on_in_any_stage(job, tmp_path):
    files = held_out(job, tmp_path / "eval", job / "photos")
    for copy in "photos", "kept":
        shutil.copytree(job / "photos", tmp_path / copy)
    for file in files:
        (tmp_path / "kept" / file).unlink()
    flags = [*CPU, *FINE_TUNING, "--init-weights", job / "published.safetensors", "--save-weights", "w"]
    trainer([*flags, "--train-dir", "kept", "--val-fraction", 0], tmp_path)
    assert torch.equal(
        load_file(tmp_path / "w")["fc.weight"], load_file(job / "mine.safetensors")["fc.weight"]
    )

    for number in range(20):
        noise(9, 9, number).save(tmp_path / f"photos/dog, large/new{number}.png")
    second = [*flags, "--seed", 1, "--checkpoint-format", "other{epoch}", "--save-weights", "second"]
    assert (
        "without holding any out" in trainer([*second, "--init-weights", "w"], tmp_path, expect=2).errors[0]
    )
    trainer([*second, "--init-weights", job / "mine.safetensors"], tmp_path, ranks=2)
    assert held_out(tmp_path, tmp_path / "eval", tmp_path / "photos", weights="second") == files


def test_eval_refuses_to_guess_the_held_out_images(job, tmp_path):
    shutil.copytree(job / "photos", tmp_path / "photos")
    files = held_out(job, tmp_path / "eval", job / "photos")
    for number in range(5):
        noise(9, 9, number).save(tmp_path / f"photos/dog, large/new{number}.png")
    assert held_out(job, tmp_path / "eval", tmp_path / "photos") == files
    (tmp_path / "photos" / files[0]).unlink()
    (error,) = infer("eval", job, tmp_path, "--train-dir", "photos", expect=2).errors
    assert "has changed since" in error
    (error,) = infer(
        "eval", job, tmp_path, "--train-dir", "photos", weights="published.safetensors", expect=2
    ).errors
    assert "was not trained with --val-fraction" in error
    (error,) = infer("eval", job, tmp_path, "--train-dir", "photos", "--val-dir", "photos", expect=2).errors
    assert "drop one of them" in error


def test_a_typed_split_overrides_those_of_a_trainings_file(job, tmp_path):
    (tmp_path / "my.toml").write_text(f"train-dir = 'elsewhere'\nval-dir = '{job}/photos'\n")
    assert "\n33 images  " in infer("eval", job, tmp_path, "--config", "my.toml").out
    assert len(held_out(job, tmp_path, job / "photos", "--config", "my.toml")) == 7


@on_both_backends
def test_predictions_are_pytorchs_on_any_ranks(job, tmp_path, backend):
    flags = ["--images", job / "photos", "--predictions", "p.csv", "--top-k", 3, "--batch-size", 5]
    flags += ["--backend", backend, "--precision", "fp32"]
    assert "33 images  " in infer("predict", job, tmp_path, *flags, ranks=2, env=emulated()).out
    header, *rows = rows_of(tmp_path / "p.csv")
    assert header == ["file", "class", "probability", "class_2", "probability_2", "class_3", "probability_3"]
    files = [row[0].removeprefix("./") for row in rows]
    assert files == sorted(str(path.relative_to(job / "photos")) for path in (job / "photos").rglob("*.png"))
    probabilities, outputs = probabilities_in_pytorch(job, files).topk(3)
    assert [row[1::2] for row in rows] == [[CLASSES[it].replace("=", "'=") for it in row] for row in outputs]
    assert np.array([row[2::2] for row in rows], float) == pytest.approx(probabilities.numpy(), abs=1e-4)
    assert record(tmp_path)["command"] == "predict" and "top1" not in record(tmp_path)["evaluation"]


def test_images_without_labels_in_every_form(job, tmp_path):
    shutil.copytree(job / "photos/dog, large", tmp_path / "new")
    infer("predict", job, tmp_path, "--images", "new", "--predictions", "all.csv")
    header, *rows = rows_of(tmp_path / "all.csv")
    assert header == ["file", "class", "probability"] and len(rows) == 20

    # No machine could hold a whole batch of this size.
    flags = ["--images", "new/0.png", "--predictions", "one.csv", "--batch-size", 1_000_000]
    infer("predict", job, tmp_path, *flags)
    assert rows_of(tmp_path / "one.csv") == [header, rows[0]]
    trainer(["pack", job / "photos", "photos.pack"], tmp_path)
    infer("predict", job, tmp_path, "--images", "photos.pack", "--predictions", "packed.csv")
    assert ["dog, large/0.png", *rows[0][1:]] in rows_of(tmp_path / "packed.csv")

    result = infer("eval", job, tmp_path, "--val-dir", "new", "--predictions", "eval.csv")
    assert result.out.endswith("without labels\n")
    numbers = [
        [file, "", str(CLASSES.index(name.lstrip("'"))), "", name, sure, ""] for file, name, sure in rows
    ]
    assert rows_of(tmp_path / "eval.csv")[1:] == numbers

    (tmp_path / "new/0.png").write_bytes(b"not an image")
    flags = ["--images", "new", "--predictions", "all.csv"]
    (error,) = infer("predict", job, tmp_path, *flags, expect=2).errors
    assert "0.png" in error and rows_of(tmp_path / "all.csv") == [header, *rows]
    assert "skipped 1 bad image" in infer("predict", job, tmp_path, *flags, "--skip-bad-images").err
    assert rows_of(tmp_path / "all.csv") == [header, *rows[1:]]


def test_predict_says_what_it_lacks(job, tmp_path):
    flags = ["--images", job / "photos/lonely", "--predictions", "p.csv"]
    assert (
        "name them with --classes"
        in infer("predict", job, tmp_path, *flags, weights="published.safetensors").err
    )
    assert rows_of(tmp_path / "p.csv")[1][1].isdigit()
    for more, words in (["--top-k", 5], "has only 4 classes"), (["--images", tmp_path], "holds no images"):
        (error,) = infer("predict", job, tmp_path, *flags, *more, expect=2).errors
        assert words in error
    (error,) = infer("predict", job, tmp_path, expect=2).errors
    assert "needs --weights FILE, --images PATH and --predictions FILE" in error


def test_the_confusion_matrix_counts_the_predictions(job, tmp_path):
    flags = ["--val-dir", job / "photos", "--confusion-matrix", "matrix.csv", "--predictions", "p.csv"]
    result = infer("eval", job, tmp_path, *flags, "--batch-size", 4, ranks=2)
    pairs = Counter((int(label), int(output)) for _, label, output, *_ in rows_of(tmp_path / "p.csv")[1:])
    header, *rows = rows_of(tmp_path / "matrix.csv")
    assert header == ["class", "images", "top1", "'=cat", *CLASSES[1:]]
    for label, (name, (shown, images, top1, *counts)) in enumerate(zip(CLASSES, rows, strict=True)):
        assert (shown.lstrip("'"), int(images)) == (name, COUNTS[name])
        assert list(map(int, counts)) == [pairs[label, output] for output in range(4)]
        assert float(top1) == pytest.approx(pairs[label, label] / COUNTS[name], abs=1e-6)
        assert re.search(rf"^{name} +{images} +{100 * float(top1):.2f}%", result.out, re.M)
    assert f"Mean over 4 classes: {25 * sum(float(row[2]) for row in rows):.2f}%" in result.out
    assert result.out.splitlines()[-1].startswith("33 images  ")


def test_the_manuals_example_agrees_with_predict_in_pytorch_and_in_onnx(job, tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/weights.md").read_text(), re.S)
    assert len(example.strip().splitlines()) <= 10
    shutil.copy(job / "mine.safetensors", tmp_path / "best.safetensors")
    Image.open(job / "photos/lonely/0.png").save(tmp_path / "photo.jpg")
    keep = "torch.save((x, model(x)), 'kept.pt')"
    printed = run([sys.executable, "-c", example + keep], tmp_path).out
    flags = ["--images", "photo.jpg", "--predictions", "p.csv", "--test-flip=false"]
    infer("predict", job, tmp_path, *flags)
    _, name, probability = rows_of(tmp_path / "p.csv")[1]
    assert printed.splitlines()[0] == name.lstrip("'")

    image, logits = torch.load(tmp_path / "kept.pt")
    assert logits.softmax(1).max().item() == pytest.approx(float(probability), abs=1e-5)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {"images": image.repeat(3, 1, 1, 1).numpy()})
    assert exported == pytest.approx(logits.detach().repeat(3, 1).numpy(), abs=1e-4)
