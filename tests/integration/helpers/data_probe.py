"""Runs tests/data/probe.cpp, and makes pictures to give it."""

import subprocess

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


def load(split, transform, size):
    """Returns the network's inputs, turned back into levels from 0 to 255 with torchvision's constants."""
    output = split.parent / "inputs.bin"
    result = probe("load", split, transform, size, output)
    assert result.returncode == 0, result.stderr
    inputs = torch.from_numpy(np.fromfile(output, np.float32)).view(-1, size, size, 3).permute(0, 3, 1, 2)
    return (inputs * DEVIATION + MEAN) * 255


def levels(image):
    return functional.pil_to_tensor(image).float()


def noise(width, height, seed=0):
    """Every pixel is an edge, so a filter that is out by a fraction of a pixel shows."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))
