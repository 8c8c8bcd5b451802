"""From a folder of photographs to features, each class's scores, and the worst mistakes in the report."""

import csv
import io
import re
from urllib.parse import unquote_to_bytes

import numpy as np
import pytest
import torch
import torchvision
from data_probe import noise
from harness import BIN, emulated, on_both_backends, record, run, trainer
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

CLASSES = ["<b>cat", "dog", "owl"]
INPUT = ["--weights", "../model.safetensors", "--image-size", 32, "--val-crop", 1, "--threads", 1]
EVAL = ["eval", *INPUT, "--val-dir", "../photos", "--batch-size", 4, "--precision", "fp32"]


@pytest.fixture
def job(tmp_path):
    """Returns a working folder beside the photographs and a model that classifies them at random."""
    for label, name in enumerate(CLASSES):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(4 + 3 * label):
            noise(3, 3, 100 * label + number).resize((50, 40)).save(tmp_path / f"photos/{name}/{number}.png")
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=len(CLASSES)).eval()
    files = sorted(str(path.relative_to(tmp_path / "photos")) for path in tmp_path.rglob("*.png"))
    with torch.no_grad():
        model.fc.bias -= model(inputs(tmp_path, files)).mean(0)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    return tmp_path / "work"


def inputs(folder, files):
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    prepare = transforms.Compose([transforms.ToTensor(), transforms.Resize((32, 32)), normalize])
    return torch.stack([prepare(Image.open(folder / "photos" / file)) for file in files])


def in_pytorch(job, rows, flips=False):
    """Returns the features and the logits of the rows' images."""
    model = torchvision.models.resnet18(num_classes=len(CLASSES)).eval().requires_grad_(False)
    model.load_state_dict(load_file(job.parent / "model.safetensors"))
    head, model.fc = model.fc, torch.nn.Identity()
    images = inputs(job.parent, [row["file"] for row in rows])
    features = (model(images) + model(images.flip(3))) / 2 if flips else model(images)
    return features, head(features)


def predictions(job):
    with open(job / "p.csv", newline="") as file:
        return list(csv.DictReader(file))


@on_both_backends
def test_features_are_pytorchs_with_a_row_for_each_prediction(job, backend):
    (job.parent / "photos/dog/2.png").write_bytes(b"not an image")
    flags = ["--images", "../photos", "--predictions", "p.csv", "--features", "f.npy", "--skip-bad-images"]
    flags += ["--batch-size", 4, "--test-flip", "--backend", backend, "--precision", "fp32"]
    trainer(["predict", *INPUT, *flags], job, ranks=2, env=emulated())
    features = np.load(job / "f.npy", mmap_mode="r")
    assert features.dtype == np.float32 and features.shape == (20, 512)
    np.testing.assert_allclose(features, in_pytorch(job, predictions(job), flips=True)[0], atol=1e-4)


def test_features_replace_only_their_own_kind_of_file(job):
    for _ in range(2):
        trainer([*EVAL, "--no-cuda", "--features", "f.npy"], job)
    assert np.load(job / "f.npy").shape == (21, 512)
    np.save(job / "mine.npy", np.ones((21, 512), np.float32))
    (error,) = trainer([*EVAL, "--no-cuda", "--features", "mine.npy"], job, expect=2).errors
    assert "would overwrite" in error and np.load(job / "mine.npy").all()


def test_each_prediction_and_class_has_its_scores(job):
    trainer([*EVAL, "--no-cuda", "--predictions", "p.csv", "--confusion-matrix", "m.csv"], job, ranks=2)
    rows = predictions(job)
    _, logits = in_pytorch(job, rows)
    labels, predicted = torch.tensor([CLASSES.index(row["label_name"]) for row in rows]), logits.argmax(1)
    assert [row["file"].split("/")[0] for row in rows] == [CLASSES[int(row["label"])] for row in rows]
    assert [row["prediction_name"] for row in rows] == [CLASSES[output] for output in predicted]
    losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    assert [float(row["loss"]) for row in rows] == pytest.approx(losses.tolist(), abs=1e-4)
    assert [float(row["probability"]) for row in rows] == pytest.approx(
        logits.softmax(1).amax(1).tolist(), abs=1e-4
    )

    evaluation = record(job)["evaluation"]
    assert "mistakes" not in evaluation and len(predicted.unique()) == len(CLASSES)
    for label, scores in enumerate(evaluation["classes"]):
        right = int(((labels == label) & (predicted == label)).sum())
        precision, recall = right / int((predicted == label).sum()), right / int((labels == label).sum())
        f1 = 2 * precision * recall / (precision + recall) if right else 0
        assert [scores[key] for key in ("precision", "recall", "f1")] == pytest.approx(
            [precision, recall, f1]
        )
        assert sum(confusion["images"] for confusion in scores["confusions"]) == scores["images"] - right


def test_a_record_tells_nothing_of_the_images_unless_asked(job):
    trainer([*EVAL, "--no-cuda", "--predictions", "p.csv"], job)
    assert set(record(job)["evaluation"]) == {"images", "seconds", "loss", "top1", "top5"}


def test_the_report_shows_the_worst_mistakes_with_their_pictures(job):
    trainer([*EVAL, "--no-cuda", "--predictions", "p.csv", "--mistakes", 5], job)
    wrong = [row for row in predictions(job) if row["label"] != row["prediction"]]
    worst = sorted(wrong, key=lambda row: -float(row["loss"]))[:5]
    assert len(wrong) > 5
    run([BIN / "scaling-report", "results", "-o", "report"], job)
    page = (job / "report/report.html").read_text()
    assert "<b>cat" not in page and "Commonest confusions" in page
    figures = re.findall(r'<figure><img src="data:image/jpeg,([^"]*)".*?<figcaption>(.*?)</figcaption>', page)
    for row, (picture, caption) in zip(worst, figures, strict=True):
        assert caption.replace("&lt;", "<").replace("&gt;", ">").endswith(row["file"])
        shown = np.array(Image.open(io.BytesIO(unquote_to_bytes(picture))), float)
        original = Image.open(job.parent / "photos" / row["file"]).resize((128, 128), Image.BILINEAR)
        assert np.abs(shown - np.array(original)).mean() < 4
