"""What jax_step.py and tensorflow_step.py share: the network, the optimiser's settings and the timing."""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

CLASSES = 200
# This is the count of torchvision.models.resnet50(num_classes=200).
PARAMETERS = 23_917_832
FEATURES = 2048
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 1e-4, 0.9, 5e-5
NORM_MOMENTUM, NORM_EPSILON = 0.1, 1e-5

# It takes the input, the output channels, the kernel's side and the stride.
ConvNorm = Callable[[Any, int, int, int], Any]


def resnet50_features(
    images: Any, conv_norm: ConvNorm, relu: Callable[[Any], Any], max_pool: Callable[[Any], Any]
) -> Any:
    """Applies ResNet50 v1.5, up to its average pool, to NHWC images."""
    x = max_pool(relu(conv_norm(images, 64, 7, 2)))
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = relu(conv_norm(x, width, 1, 1))
            y = relu(conv_norm(y, width, 3, stride))
            y = conv_norm(y, 4 * width, 1, 1)
            x = relu(y + (conv_norm(x, 4 * width, 1, stride) if block == 0 else x))
    return x


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    for name in ("--image-size", "--batch-size", "--threads", "--warmup", "--steps"):
        parser.add_argument(name, type=int, required=True)
    return parser.parse_args()


def time_steps(step: Callable[[], float], parameters: int, options: argparse.Namespace, version: str) -> None:
    """Prints one line of JSON. `step` returns the loss once the whole step is done."""
    if parameters != PARAMETERS:
        sys.exit(f"the network has {parameters} parameters, but torchvision's has {PARAMETERS}")
    # The first step compiles, so it is never timed.
    losses = [step() for _ in range(1 + options.warmup)]
    start = time.perf_counter()
    losses += [step() for _ in range(options.steps)]
    rate = options.batch_size * options.steps / (time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"images_per_second": rate, "peak_rss_mb": peak, "version": version, "losses": losses}))
