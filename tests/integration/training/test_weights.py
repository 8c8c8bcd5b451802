"""Fine-tuning from a file of weights, and scoring one with `trainer eval`."""

import csv
import json
import shutil

import pytest
import torch
import torchvision
from harness import emulated, needs_emulator, record, trainer
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from survival import spoil, train
from torchvision import transforms

# These flags make one step that changes only the running statistics.
FROZEN = ["--epochs", 1, "--base-lr", 0, "--batch-size", 128]


@pytest.fixture(scope="module")
def published():
    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


@pytest.fixture(scope="module")
def trained(demo_data, tmp_path_factory):
    """Trains with settings that `eval` must find in its weights."""
    folder = tmp_path_factory.mktemp("trained")
    train(demo_data, folder, "--epochs", 1, "--stem", "small", "--image-size", 24, "--augment", "none")
    return folder


def learned(tensors):
    return {name: tensor for name, tensor in tensors.items() if name.endswith(("weight", "bias"))}


def evaluate(weights, images, folder, *more, **options):
    flags = ["--weights", weights, "--val-dir", images, "--no-cuda", "--threads", 1, "--predictions", "p.csv"]
    return trainer(["eval", *flags, *more], folder, **options)


def predictions(folder):
    with open(folder / "p.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:3] == ["file", "label", "prediction"]
    return [(name, int(label), int(best)) for name, label, best, *_ in rows]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_published_weights_are_kept_exactly_under_a_new_head(demo_data, published, tmp_path, dtype):
    given = {
        name: it.to(dtype) if it.is_floating_point() else it for name, it in load_file(published).items()
    }
    save_file(given, tmp_path / "given.safetensors")
    flags = ["--model", "resnet18", "--image-size", 8, "--init-weights", "given.safetensors"]
    result = train(demo_data, tmp_path, *FROZEN, *flags)
    assert result.out.count("with a new head: it has 1000 classes, and this run 4") == 1

    saved = learned(load_file(tmp_path / "weights.safetensors"))
    head = saved.pop("fc.weight")
    assert head.shape == (4, 512) and saved.pop("fc.bias").shape == (4,)
    assert float(head.std()) == pytest.approx((3 * 512) ** -0.5, rel=0.1)  # This is torch.nn.Linear's.
    for name, tensor in saved.items():
        assert torch.equal(tensor, given[name].float()), name


def test_a_class_keeps_its_row_of_the_head_by_name(demo_data, trained, tmp_path):
    other = shutil.copytree(demo_data / "train", tmp_path / "other")
    min(other.iterdir()).rename(other / "zebra")
    flags = ["--stem", "small", "--init-weights", trained / "weights.safetensors"]
    result = train(demo_data, tmp_path, *FROZEN, *flags, "--train-dir", other, "--val-dir", "")
    assert "has rows for 3 of the 4 classes" in result.out
    ours, given = (load_file(folder / "weights.safetensors") for folder in (tmp_path, trained))
    for name in ("fc.weight", "fc.bias"):
        assert torch.equal(ours[name][:3], given[name][1:])
        assert not any(torch.equal(ours[name][3], row) for row in given[name])


MISMATCHES = {
    "missing": ({"layer1.0.bn2.bias": None}, "no tensor layer1.0.bn2.bias"),
    "extra": ({"layer9.weight": torch.zeros(1)}, "no place for its tensor layer9.weight"),
    "shape": ({"bn1.weight": torch.zeros(9)}, "bn1.weight is [9], but the model needs [8]"),
    "features": ({"fc.weight": torch.zeros(7, 3), "fc.bias": torch.zeros(7)}, "fc.weight is [7, 3]"),
    "half a head": ({"fc.bias": torch.zeros(7)}, "fc.bias is [7]"),
    "type": ({"bn1.bias": torch.zeros(8, dtype=torch.int16)}, "bn1.bias is I16"),
    "overflow": ({"bn1.running_var": torch.full((8,), 1e6).half()}, "bn1.running_var holds NaN or infinity"),
}


@pytest.mark.parametrize("case", MISMATCHES)
def test_any_other_mismatch_names_the_tensor(demo_data, trained, tmp_path, case):
    changes, words = MISMATCHES[case]
    tensors = load_file(trained / "weights.safetensors") | changes
    save_file({name: it for name, it in tensors.items() if it is not None}, tmp_path / "w.st")
    for result in (
        train(demo_data, tmp_path, "--stem", "small", "--init-weights", "w.st", expect=2),
        evaluate("w.st", demo_data / "val", tmp_path, expect=2),
    ):
        (error,) = result.errors
        assert words in error


def test_another_model_or_stem_is_named(demo_data, published, trained, tmp_path):
    for weights, words in (
        (published, "--model resnet18 --stem standard"),
        (trained / "weights.safetensors", "--model tiny --stem small"),
    ):
        (error,) = train(
            demo_data, tmp_path, "--init-weights", weights, "--stem", "standard", ranks=2, expect=2
        ).errors
        assert "its conv1.weight is" in error and words in error


def test_saved_weights_say_what_they_are_for(demo_data, trained):
    with safe_open(trained / "weights.safetensors", "pt") as file:
        metadata = file.metadata()
    assert metadata.items() >= {"model": "tiny", "stem": "small", "image_size": "24"}.items()
    assert json.loads(metadata["classes"]) == sorted(path.name for path in (demo_data / "train").iterdir())


@pytest.mark.parametrize(
    ("file", "ranks", "batch"), [("weights", 1, 32), ("checkpoint-1", 3, 5), ("weights", 2, 100)]
)
def test_eval_repeats_trainings_validation(demo_data, trained, tmp_path, file, ranks, batch):
    result = evaluate(
        trained / f"{file}.safetensors", demo_data / "val", tmp_path, "--batch-size", batch, ranks=ranks
    )
    (expected,), found = record(trained)["epochs"], record(tmp_path)["evaluation"]
    for name in ("loss", "top1", "top5", "images"):
        assert found[name] == pytest.approx(expected[f"val_{name}"], rel=1e-5)
    assert result.out.count(f"top-1 {100 * found['top1']:.2f}%") == 1

    rows = predictions(tmp_path)
    assert sorted(demo_data / "val" / name for name, _, _ in rows) == sorted(
        (demo_data / "val").rglob("*.JPEG")
    )
    assert sum(label == best for _, label, best in rows) == 32 * found["top1"]


@needs_emulator
def test_eval_on_gpus_is_eval_on_cpus(demo_data, trained, tmp_path):
    given = (trained / "weights.safetensors", demo_data / "val")
    evaluate(*given, tmp_path / "cpu")
    flags = ["--backend", "cuda", "--precision", "fp32", "--batch-size", 7]
    evaluate(*given, tmp_path, *flags, ranks=2, env=emulated())
    assert record(tmp_path)["layout"]["backend"] == "cuda"
    assert predictions(tmp_path) == predictions(tmp_path / "cpu")
    ours, theirs = (record(folder)["evaluation"]["loss"] for folder in (tmp_path, tmp_path / "cpu"))
    assert ours == pytest.approx(theirs, rel=1e-4)


def test_predictions_go_to_standard_output_alone(demo_data, trained, tmp_path):
    given = (trained / "weights.safetensors", demo_data / "val", tmp_path)
    evaluate(*given)
    result = evaluate(*given, "--predictions", "-", "--confusion-matrix", "m.csv", ranks=2)
    assert result.out == (tmp_path / "p.csv").read_text() and "32 images  " in result.err
    assert not (tmp_path / "-").exists()


def test_every_reader_refuses_a_damaged_checkpoint(demo_data, trained, tmp_path):
    whole = (trained / "checkpoint-1.safetensors").read_bytes()
    for content in (whole[:-1] + bytes([whole[-1] ^ 1]), whole.replace(b"n00000001", b"n00000009")):
        (tmp_path / "w.st").write_bytes(content)
        for result in (
            train(demo_data, tmp_path, "--stem", "small", "--init-weights", "w.st", expect=2),
            evaluate("w.st", demo_data / "val", tmp_path, expect=2),
            trainer(["export", "w.st", "plain"], tmp_path, expect=2),
        ):
            assert "checksum" in result.errors[0]


def test_labels_follow_the_weights_classes_and_names_stay_whole(demo_data, trained, tmp_path):
    last = max((demo_data / "train").iterdir())
    names = ['a, "b".JPEG', "bad.JPEG", "c\nd.JPEG"]
    for folder in (last.name, "=cmd"):
        (tmp_path / "some" / folder).mkdir(parents=True)
    for name in names:
        shutil.copy(next(last.rglob("*.JPEG")), tmp_path / "some" / last.name / name)
    spoil(tmp_path / "some" / last.name / "bad.JPEG")
    weights = trained / "weights.safetensors"
    evaluate(weights, "some", tmp_path, "--skip-bad-images")
    assert [row[:2] for row in predictions(tmp_path)] == [(f"{last.name}/{name}", 3) for name in names[::2]]

    shutil.copy(next(last.rglob("*.JPEG")), tmp_path / "some/=cmd/e.JPEG")
    (error,) = evaluate(weights, "some", tmp_path, expect=2).errors
    assert "is of class =cmd" in error
    (tmp_path / "names.txt").write_text(f"other\r\nother\r\n=cmd\r\n{last.name}\r\n\r\n", "utf-8-sig")
    evaluate(weights, "some", tmp_path, "--skip-bad-images", "--classes", "names.txt")
    assert {row[:2] for row in predictions(tmp_path)} >= {
        ("./=cmd/e.JPEG", 2),
        (f"{last.name}/{names[0]}", 3),
    }


def test_published_weights_predict_as_in_torchvision(demo_data, published, tmp_path):
    crop = transforms.Compose([transforms.Resize(64), transforms.CenterCrop(64)])
    images = [
        crop(Image.open(path).convert("RGB")) for path in sorted((demo_data / "val").rglob("*.JPEG"))[:8]
    ]
    for index, image in enumerate(images):
        (tmp_path / f"data/{index // 4}").mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / f"data/{index // 4}/{index}.png")
    flags = ["--image-size", 64, "--augment", "none", "--batch-size", 3]
    (error,) = evaluate(published, "data", tmp_path, *flags, expect=2).errors
    assert "does not name its 1000 classes" in error and "--classes" in error
    (tmp_path / "numbers.txt").write_text("\n".join(map(str, range(1000))))
    evaluate(published, "data", tmp_path, *flags, "--classes", "numbers.txt", ranks=2)

    model = torchvision.models.resnet18().eval()
    model.load_state_dict(load_file(published))
    batch = torch.stack([transforms.functional.to_tensor(image) for image in images])
    with torch.no_grad():
        logits = model(transforms.functional.normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    assert [best for _, _, best in predictions(tmp_path)] == logits.argmax(dim=1).tolist()
    loss = torch.nn.functional.cross_entropy(logits, torch.arange(8) // 4)
    assert record(tmp_path)["evaluation"]["loss"] == pytest.approx(float(loss), rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--weights", ""], "needs --weights"),
        (["--weights", "names.txt"], "not in the safetensors format"),
        (["--predictions", "./w.st"], "would overwrite w.st"),
        (["--predictions", "w.st/p.csv"], "point --predictions"),
        (["--model", "resnet18"], "it is for --model tiny --stem small"),
        (["--classes", "names.txt"], "class n00000001 output 0, but in w.st it is output 1"),
        (["--classes", "few.txt"], "has 1 names, but the weights have 4 classes"),
    ],
)
def test_eval_refuses(demo_data, trained, tmp_path, flags, words):
    shutil.copy(trained / "weights.safetensors", tmp_path / "w.st")
    (tmp_path / "names.txt").write_text("n00000001\ndog\ncat\nfox\n")
    (tmp_path / "few.txt").write_text("cat")
    (error,) = evaluate("w.st", demo_data / "val", tmp_path, *flags, ranks=2, expect=2).errors
    assert words in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["few.txt", "names.txt", "w.st"]
