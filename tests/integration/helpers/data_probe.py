"""Runs tests/data/probe.cpp, and makes pictures to give it."""

import subprocess
from dataclasses import dataclass

import numpy as np
import torch
from harness import ROOT
from PIL import Image
from torchvision.transforms import functional

PROBE = ROOT / "build/tests/data_probe"
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def probe(*arguments):
    command = [PROBE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, errors="surrogateescape", timeout=60)


@dataclass
class Loaded:
    """What the loader made of each position. A box is left, top, right and bottom."""

    inputs: torch.Tensor
    images: np.ndarray
    labels: np.ndarray
    targets: torch.Tensor
    erased: np.ndarray
    mixed: np.ndarray
    shares: np.ndarray


def load_with_details(split, transform, size, **settings):
    output = split.parent / "inputs.bin"
    result = probe(
        "load", split, transform, size, output, *(f"{name}={float(it)}" for name, it in settings.items())
    )
    assert result.returncode == 0, result.stderr
    inputs = torch.from_numpy(np.fromfile(output, np.float32)).view(-1, size, size, 3).permute(0, 3, 1, 2)
    table = np.array(result.stdout.split(), float).reshape(len(inputs), -1)
    whole = table.astype(int)
    one_hot, share = np.eye(whole[:, 1:3].max() + 1), table[:, 3:4]
    targets = torch.from_numpy((1 - share) * one_hot[whole[:, 1]] + share * one_hot[whole[:, 2]])
    return Loaded(inputs, whole[:, 0], whole[:, 1], targets, whole[:, 4:8], whole[:, 8:12], table[:, 12])


def load(split, transform, size, **settings):
    """Returns the network's inputs, turned back into levels from 0 to 255 with torchvision's constants."""
    return (load_with_details(split, transform, size, **settings).inputs * DEVIATION + MEAN) * 255


def assert_same_distribution(ours, theirs):
    """This is Kolmogorov and Smirnov's test, which equal distributions fail once in 10,000 times."""
    points = np.union1d(ours, theirs)
    mine, reference = (np.searchsorted(np.sort(x), points, "right") / len(x) for x in (ours, theirs))
    assert np.abs(mine - reference).max() < 2.23 * (1 / len(ours) + 1 / len(theirs)) ** 0.5


def levels(image):
    return functional.pil_to_tensor(image).float()


def noise(width, height, seed=0):
    """Every pixel is an edge, so a filter that is out by a fraction of a pixel shows."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))
