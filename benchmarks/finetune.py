"""Fine-tunes timm's ResNet50 for one epoch with the trainer and with tuned PyTorch, for top-1 and time.

After ./test.sh --build-only, on an idle machine: .deps/envs/torch/bin/python benchmarks/finetune.py DATA
DATA has Tiny ImageNet's layout. Each side runs in a fresh process, with its own head and order of images.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import torchvision
from huggingface_hub import hf_hub_download
from peers import KEEP_MEMORY, ROOT, output_of
from safetensors.torch import load_file
from torchvision import transforms

MOMENTUM, DECAY, VALIDATION_BATCH = 0.9, 1e-4, 50


@dataclass(frozen=True)
class Outcome:
    top1: float
    loss: float
    training_seconds: float


def with_trainer(options: argparse.Namespace) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        flags = {
            "train-dir": options.data / "train",
            "val-dir": options.data / "val",
            "init-weights": options.weights,
            "image-size": options.image_size,
            "augment": "none",
            "epochs": 1,
            "batch-size": options.batch_size,
            "val-batch-size": VALIDATION_BATCH,
            "lr": options.lr,
            "warmup-epochs": 0,
            "lr-schedule": "cosine",
            "momentum": MOMENTUM,
            "wd": DECAY,
            "seed": options.seed,
            "threads": options.threads,
            "checkpoint-format": f"{folder}/{{epoch}}.safetensors",
            "log-dir": folder,
            "record": f"{folder}/record.json",
        }
        output_of(
            [ROOT / "build/bin/trainer", "--no-cuda", *(f"--{name}={it}" for name, it in flags.items())]
        )
        (epoch,) = json.loads(Path(folder, "record.json").read_text())["epochs"]
    return Outcome(epoch["val_top1"], epoch["val_loss"], epoch["seconds"])


def splits(data: Path, size: int) -> tuple[torchvision.datasets.ImageFolder, ...]:
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    transform = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor(), normalize])
    training, validation = (torchvision.datasets.ImageFolder(data / it, transform) for it in ("train", "val"))
    rows = [line.split("\t") for line in (data / "val/val_annotations.txt").read_text().splitlines()]
    validation.samples = [(data / "val/images" / row[0], training.class_to_idx[row[1]]) for row in rows]
    return training, validation


def fine_tune_here(options: argparse.Namespace) -> Outcome:
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)
    training, validation = splits(options.data, options.image_size)
    model = torchvision.models.resnet50()
    model.load_state_dict(load_file(options.weights))
    model.fc = torch.nn.Linear(model.fc.in_features, len(training.classes))
    model = model.to(memory_format=torch.channels_last)
    batches = torch.utils.data.DataLoader(
        training, options.batch_size, shuffle=True, drop_last=True, num_workers=1
    )
    optimizer = torch.optim.SGD(model.parameters(), options.lr, MOMENTUM, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))

    def logits_of(images: torch.Tensor) -> torch.Tensor:
        return model(images.contiguous(memory_format=torch.channels_last))

    start = time.perf_counter()
    for images, labels in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits_of(images), labels).backward()
        optimizer.step()
        schedule.step()
    seconds = time.perf_counter() - start

    model.eval()
    with torch.inference_mode():
        loader = torch.utils.data.DataLoader(validation, VALIDATION_BATCH)
        logits = torch.cat([logits_of(images) for images, _ in loader])
    labels = torch.tensor([label for _, label in validation.samples])
    top1 = (logits.argmax(dim=1) == labels).double().mean()
    return Outcome(float(top1), float(torch.nn.functional.cross_entropy(logits, labels)), seconds)


def with_pytorch(options: argparse.Namespace) -> Outcome:
    command = [sys.executable, __file__, *sys.argv[1:], "--weights", options.weights, "--be-the-peer"]
    return Outcome(**json.loads(output_of(command, KEEP_MEMORY).splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights", help="a file to use instead of downloading timm/resnet50.a1_in1k")
    parser.add_argument("--image-size", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--be-the-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.be_the_peer:
        print(json.dumps(asdict(fine_tune_here(options))))
        return

    options.weights = options.weights or hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
    print("| | Top-1 | Validation loss | Training | Whole process | Busy cores |\n|---|---|---|---|---|---|")
    contestants = [("trainer", with_trainer), (f"PyTorch {torch.__version__}", with_pytorch)]
    for name, fine_tune in contestants[
        :: 1 if options.seed % 2 == 0 else -1
    ]:  # The seed says who goes first.
        before = os.times()
        outcome = fine_tune(options)
        _, _, user, system, wall = (now - then for now, then in zip(os.times(), before, strict=True))
        # Far fewer busy cores than threads mean that the machine was not idle.
        times = f"{outcome.training_seconds:.1f} s | {wall:.1f} s | {(user + system) / wall:.2f}"
        print(f"| {name} | {100 * outcome.top1:.1f}% | {outcome.loss:.3f} | {times} |", flush=True)


if __name__ == "__main__":
    main()
