"""Logits from timm's published ImageNet weights, against torchvision's in fp64.

The images are generated, unless TRAINER_TEST_IMAGES names a folder with JPEG files somewhere below it.
"""

import os
import random
from pathlib import Path

import pytest
import torch
import torchvision
from harness import ROOT, run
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
