"""Logits from timm's published ImageNet weights, against torchvision's in fp64 and timm's own.

The images are generated, unless TRAINER_TEST_IMAGES names a folder with JPEG files somewhere below it.
"""

import csv
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from harness import ROOT, run, trainer
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torchvision import transforms

SIZE, THREADS, TOLERANCE = 224, 2, 2e-5
GENERATED_IMAGES, REAL_IMAGES = 4, 32


def source_images():
    if folder := os.environ.get("TRAINER_TEST_IMAGES"):
        files = sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
        assert files, f"{folder} has no JPEG file"
        chosen = random.Random(0).sample(files, min(len(files), REAL_IMAGES))
        return [Image.open(path).convert("RGB") for path in chosen]
    generator = torch.Generator().manual_seed(0)
    # Once enlarged, these range from blobs to fine texture.
    sides = [4 << index for index in range(GENERATED_IMAGES)]
    noise = [torch.randint(0, 256, (side, side, 3), dtype=torch.uint8, generator=generator) for side in sides]
    return [Image.fromarray(pixels.numpy()) for pixels in noise]


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_logits_match_torchvisions(tmp_path, name):
    # Both sides get the same pixels, so that only the network is compared.
    crop = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(SIZE)])
    images = [crop(image) for image in source_images()]
    (tmp_path / "data/any").mkdir(parents=True)
    for index, image in enumerate(images):
        image.save(tmp_path / f"data/any/{index:03}.png")

    weights = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    arguments = [name, 1000, weights, "data", SIZE, THREADS, "auto", "logits", "out.safetensors"]
    run([ROOT / "build/tests/dump_forward", *arguments], tmp_path)
    dumped = load_file(tmp_path / "out.safetensors")
    ours = dumped["evaluation"].flatten(1)

    torch.set_num_threads(1)
    model = torchvision.models.get_model(name).double().eval()
    model.load_state_dict(load_file(weights))
    pixels = torch.stack([transforms.functional.pil_to_tensor(images[index]) for index in dumped["order"]])
    batch = transforms.functional.normalize(
        pixels.double() / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        exact = torch.cat([model(part) for part in batch.split(4)])
        mirrored = model(batch[:1].flip(-1))

    def error(logits, expected):
        """Returns the worst image's error, relative to the spread of its logits."""
        spread = expected - expected.mean(dim=1, keepdim=True)
        return float(((logits - expected).norm(dim=1) / spread.norm(dim=1)).max())

    print(
        f"{name}, {len(images)} images: error {error(ours, exact):.1e}, largest difference "
        f"{(ours - exact).abs().max():.1e}; a mirrored image {error(mirrored, exact[:1]):.1e}"
    )
    assert error(ours, exact) < TOLERANCE
    assert torch.equal(ours.argmax(dim=1), exact.argmax(dim=1))
    assert error(mirrored, exact[:1]) > 100 * TOLERANCE


@pytest.mark.parametrize("name", ["resnet50d.ra2_in1k", "resnext50_32x4d.a1h_in1k"])
def test_the_file_alone_gives_timms_logits(tmp_path, name):
    for index, image in enumerate(source_images()):
        image.save(tmp_path / f"{index:03}.png")
    weights, _ = (hf_hub_download(f"timm/{name}", file) for file in ("model.safetensors", "config.json"))
    flags = [
        "--no-cuda",
        "--weights",
        weights,
        "--images",
        ".",
        "--predictions",
        "p.csv",
        "--features",
        "f.npy",
    ]
    trainer(["predict", *flags], tmp_path)

    model = timm.create_model(name).double().eval().requires_grad_(False)
    model.load_state_dict(load_file(weights))
    config = timm.data.resolve_model_data_config(model)
    size = config["input_size"][-1]
    resize = transforms.Resize(
        int(size / config["crop_pct"]), transforms.InterpolationMode(config["interpolation"])
    )
    # timm resizes in 8 bits, whose rounding alone moves a logit by more than this test allows.
    steps = [transforms.ToTensor(), resize, lambda x: x.clamp(0, 1), transforms.CenterCrop(size)]
    prepare = transforms.Compose([*steps, transforms.Normalize(config["mean"], config["std"])])
    with open(tmp_path / "p.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    exact = torch.cat([model(prepare(Image.open(tmp_path / row["file"])).double()[None]) for row in rows])
    ours = model.fc(torch.from_numpy(np.load(tmp_path / "f.npy")).double())
    print(f"{name}, {len(rows)} images: largest difference {(ours - exact).abs().max():.1e}")
    assert (ours - exact).abs().max() < 1e-4
    assert [int(row["class"]) for row in rows] == exact.argmax(1).tolist()
    assert [float(row["probability"]) for row in rows] == pytest.approx(
        exact.softmax(1).amax(1).tolist(), abs=2e-5
    )


def test_every_listed_model_has_the_size_of_timms(tmp_path):
    (error,) = trainer(["bench", "--model", "unknown"], tmp_path, expect=2).errors
    names = re.findall(r"\b(?:wide_)?resnex?t\w+", error)
    assert len(names) > 20
    for name in names:
        with torch.device("meta"):
            parameters = sum(it.numel() for it in timm.create_model(name, num_classes=200).parameters())
        plan = ["bench", "--no-cuda", "--model", name, "--image-size", 32, "--batch-size", 2, "--dry-run"]
        assert f"Model: {parameters} parameters" in trainer(plan, tmp_path).out, name
