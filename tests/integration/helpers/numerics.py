"""Helpers for the tests that compare with PyTorch in fp64."""

import statistics
from types import SimpleNamespace

import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file

CLASSES, IMAGES = 8, 16


def error(ours, exact):
    return float((ours.double() - exact).norm() / exact.double().norm())


def assert_close(ours, exact, median, worst):
    errors = {name: error(ours[name], exact[name]) for name in exact}
    name = max(errors, key=errors.get)
    print(
        f"{len(errors)} tensors: median {statistics.median(errors.values()):.1e}, {name} {errors[name]:.1e}"
    )
    assert statistics.median(errors.values()) < median
    assert errors[name] < worst, name


def make_start(folder, size, name="resnet50"):
    """Writes weights and one batch of lossless images, so that neither decoding nor order matters."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    pixels = torch.randint(0, 256, (IMAGES, size, size, 3), dtype=torch.uint8)
    labels = torch.arange(IMAGES) // (IMAGES // CLASSES)
    for index, label in enumerate(labels):
        (folder / f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[index].numpy()).save(folder / f"data/{label}/{index:02}.png")
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])

    is_torchvisions = name in torchvision.models.list_models()
    model = (torchvision.models.get_model if is_torchvisions else timm.create_model)(
        name, num_classes=CLASSES
    )
    for key, parameter in model.named_parameters():
        if key.endswith("bn3.weight"):
            parameter.data.fill_(0.2)
    save_file(model.state_dict(), folder / "start.safetensors")
    images = normalize(pixels.permute(0, 3, 1, 2).double() / 255)
    return SimpleNamespace(folder=folder, size=size, model=model.double(), images=images, labels=labels)
