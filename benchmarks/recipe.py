"""Trains tiny-imagenet-fast with the trainer and with tuned PyTorch, for top-1 and the seconds of an epoch.

After ./test.sh --build-only, on an idle machine: .deps/envs/torch/bin/python benchmarks/recipe.py DATA
DATA has train/ and val/. Each side runs in a fresh process, with its own first weights and crops.

PyTorch is given every advantage that a user could give it: channels-last tensors, a malloc that keeps its
memory, fused AdamW, images that were decoded beforehand, and Muon in the trainer's cheaper form.
"""

import argparse
import json
import math
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

import tomllib
import torch
import torchvision
from peers import KEEP_MEMORY, ROOT, output_of
from torch.nn.functional import cross_entropy
from torchvision.transforms import v2

RECIPE = ROOT / "recipes/tiny-imagenet-fast.toml"
TRAINER = ROOT / "build/bin/trainer"
# PyTorch's side reads these from the recipe, and has its other settings built in.
NUMBERS = (
    *("epochs", "global-batch-size", "image-size", "crop-scale", "lr"),
    *("head-lr-factor", "warmup-epochs", "momentum", "wd", "label-smoothing"),
)


class Epoch(TypedDict):
    """These fields are named as in the trainer's record."""

    image_size: int
    seconds: float
    val_top1: float
    val_loss: float


class Muon:
    """Takes the steps of torch.optim.Muon(ns_steps=3, adjust_lr_fn="match_rms_adamw") on filters.

    That class takes only matrices, needs three times the arithmetic, and uses bf16 even where it is slow.
    """

    def __init__(self, filters: Iterable[torch.Tensor], momentum: float, decay: float, dtype: torch.dtype):
        self.moments = {weight: torch.zeros_like(weight) for weight in filters}
        self.momentum, self.decay, self.dtype = momentum, decay, dtype

    def direction(self, x: torch.Tensor) -> torch.Tensor:
        if len(x) > x.shape[1]:
            return self.direction(x.T).T
        x = (x / x.norm().clamp(min=1e-7)).to(self.dtype)
        gram, transform = x @ x.T, None
        for steps_left in 2, 1, 0:
            polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            polynomial.diagonal().add_(3.4445)
            transform = polynomial if transform is None else polynomial @ transform
            if steps_left:
                gram = polynomial @ gram @ polynomial
        return transform @ x

    def step(self, rate: float) -> None:
        for weight, moment in self.moments.items():
            moment.lerp_(weight.grad, 1 - self.momentum)
            # In this order the dimensions of a channels-last filter make a matrix without a copy.
            ahead = weight.grad.lerp(moment, self.momentum).permute(0, 2, 3, 1)
            direction = self.direction(ahead.flatten(1))
            weight.data.mul_(1 - rate * self.decay).permute(0, 2, 3, 1).add_(
                direction.reshape(ahead.shape), alpha=-rate * 0.2 * math.sqrt(max(direction.shape))
            )


def decoded_splits(data: Path) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Returns the images and labels of training, and those of validation."""
    training, validation = (torchvision.datasets.ImageFolder(data / it) for it in ("train", "val"))
    if (annotations := data / "val/val_annotations.txt").exists():
        rows = [line.split("\t") for line in annotations.read_text().splitlines()]
        validation.samples = [(data / "val/images" / row[0], training.class_to_idx[row[1]]) for row in rows]
    return [
        (
            torch.stack([torchvision.io.decode_image(str(path), "RGB") for path, _ in split.samples]),
            torch.tensor([label for _, label in split.samples]),
        )
        for split in (training, validation)
    ]


def train_here(options: argparse.Namespace, sizes: list[int], has_bf16: bool) -> list[Epoch]:
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    (images, labels), (val_images, val_labels) = decoded_splits(options.data)
    images = images.contiguous(memory_format=torch.channels_last)
    model = torchvision.models.resnet50(num_classes=int(labels.max()) + 1, zero_init_residual=True)
    model = model.to(memory_format=torch.channels_last)
    filters = [weight for weight in model.parameters() if weight.dim() == 4]
    muon = Muon(filters, options.momentum, options.wd, torch.bfloat16 if has_bf16 else torch.float32)
    norms = [it for name, it in model.named_parameters() if it.dim() == 1 and not name.startswith("fc.")]
    groups = [
        {"params": norms, "factor": 1, "weight_decay": 0},
        {"params": [model.fc.weight], "factor": options.head_lr_factor, "weight_decay": options.wd},
        {"params": [model.fc.bias], "factor": options.head_lr_factor, "weight_decay": 0},
    ]
    adamw = torch.optim.AdamW(groups, betas=(options.momentum, 0.999), fused=True)
    normalize = v2.Normalize(
        *([255 * it for it in rgb] for rgb in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])), inplace=True
    )

    def logits_of(pixels: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=has_bf16):
            return model(normalize(pixels.to(torch.float32, memory_format=torch.channels_last))).float()

    def rate_at(begins: float, ends: float) -> float:
        warmup = options.warmup_epochs
        share = min(ends / warmup, 1) if begins < warmup else (len(sizes) - begins) / (len(sizes) - warmup)
        return float(options.lr * share)

    epochs: list[Epoch] = []
    steps = len(images) // options.global_batch_size
    for epoch, size in enumerate(sizes):
        crop = v2.Compose([v2.RandomResizedCrop(size, (options.crop_scale, 1)), v2.RandomHorizontalFlip()])
        model.train()
        start = time.perf_counter()
        for step, batch in enumerate(torch.randperm(len(images)).split(options.global_batch_size)[:steps]):
            rate = rate_at(epoch + step / steps, epoch + (step + 1) / steps)
            for group in adamw.param_groups:
                group["lr"] = rate * group["factor"]
            model.zero_grad()
            logits = logits_of(torch.stack([crop(images[index]) for index in batch.tolist()]))
            cross_entropy(logits, labels[batch], label_smoothing=options.label_smoothing).backward()
            adamw.step()
            muon.step(rate)
        seconds = time.perf_counter() - start

        model.eval()
        with torch.inference_mode():
            batches = map(v2.Resize((size, size)), val_images.split(100))
            logits = torch.cat([(logits_of(it) + logits_of(it.flip(3))) / 2 for it in batches])
        top1 = float((logits.argmax(dim=1) == val_labels).double().mean())
        loss = float(cross_entropy(logits, val_labels))
        epochs.append({"image_size": size, "seconds": seconds, "val_top1": top1, "val_loss": loss})
    return epochs


def run_trainer(options: argparse.Namespace, *more: str) -> str:
    flags = {name: getattr(options, name.replace("-", "_")) for name in (*NUMBERS, "seed", "threads")}
    flags |= {"config": RECIPE, "train-dir": options.data / "train", "val-dir": options.data / "val"}
    if options.start_image_size:
        flags["start-image-size"] = options.start_image_size
    return output_of([TRAINER, "--no-cuda", *(f"--{name}={it}" for name, it in flags.items()), *more])


def with_trainer(options: argparse.Namespace) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--checkpoint-format={folder}/{{epoch}}.safetensors", f"--record={folder}/record.json"]
        run_trainer(options, *outputs, "--keep-checkpoints=1", "--log-dir", "")
        return json.loads(Path(folder, "record.json").read_text())["epochs"]


def with_pytorch(options: argparse.Namespace) -> Any:
    """The trainer's plan gives PyTorch the same sizes and the same precision."""
    with tempfile.TemporaryDirectory() as folder:
        plan = run_trainer(options, "--dry-run", f"--checkpoint-format={folder}/{{epoch}}.safetensors")
    changes = re.findall(r"(?:^Sizes:|,) (\d+) px(?: from epoch (\d+))?", plan, re.M)
    changes = changes or [(options.image_size, 1)]
    sizes = [
        max(int(size) for size, first in changes if int(first or 1) <= epoch + 1)
        for epoch in range(options.epochs)
    ]
    command = [
        sys.executable,
        __file__,
        *sys.argv[1:],
        "--be-the-peer",
        json.dumps([sizes, "bf16 on cpu" in plan]),
    ]
    return json.loads(output_of(command, KEEP_MEMORY).splitlines()[-1])


def main() -> None:
    recipe = tomllib.loads(RECIPE.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for name in NUMBERS:
        parser.add_argument(f"--{name}", type=type(recipe[name]), default=recipe[name])
    parser.add_argument("--start-image-size", type=int, help="to try growing images, or time several sizes")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--be-the-peer", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.be_the_peer:
        print(json.dumps(train_here(options, *options.be_the_peer)))
        return

    # The seed says who goes first.
    runs = {train: train(options) for train in [with_trainer, with_pytorch][:: -1 if options.seed % 2 else 1]}
    sides: list[list[Epoch]] = [runs[with_trainer], runs[with_pytorch]]
    print(f"| | trainer | PyTorch {torch.__version__} | Ratio |\n|---|---|---|---|")
    for size in sorted({epoch["image_size"] for epoch in sides[0]}):
        ours, theirs = (
            statistics.median(it["seconds"] for it in side if it["image_size"] == size) for side in sides
        )
        print(f"| An epoch at {size} px | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.2f} |")
    ours, theirs = (sum(it["seconds"] for it in side) for side in sides)
    print(f"| All epochs | {ours:.1f} s | {theirs:.1f} s | {theirs / ours:.2f} |")
    print("| Top-1 |", *(f"{100 * side[-1]['val_top1']:.1f}% |" for side in sides), "|")
    print("| Validation loss |", *(f"{side[-1]['val_loss']:.3f} |" for side in sides), "|")


if __name__ == "__main__":
    main()
