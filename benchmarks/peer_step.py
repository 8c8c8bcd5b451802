"""Times a ResNet's training steps in PyTorch on random data, the work that `trainer bench` times.

Prints one line of JSON. peers.py runs it in the peers' own environments, one of which has Python 3.9.
"""

import argparse
import json
import resource
import time

import torch
import torchvision

CLASSES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["horovod", "channels_last", "autocast"])
    for name in ("--image-size", "--batch-size", "--threads", "--warmup", "--steps"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--model", default="resnet50")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    if options.model in torchvision.models.list_models():
        model = torchvision.models.get_model(options.model, num_classes=CLASSES)
    else:
        import timm

        model = timm.create_model(options.model, num_classes=CLASSES)
    images = torch.randn(options.batch_size, 3, options.image_size, options.image_size)
    labels = torch.randint(CLASSES, (options.batch_size,))
    if options.peer != "horovod":
        model = model.to(memory_format=torch.channels_last)
        images = images.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, weight_decay=5e-5)
    rank, ranks = 0, 1
    if options.peer == "horovod":
        import horovod.torch as horovod

        horovod.init()
        rank, ranks = horovod.rank(), horovod.size()
        optimizer = horovod.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())

    def run(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.bfloat16, enabled=options.peer == "autocast"):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        return time.perf_counter() - start

    run(options.warmup)
    rate = ranks * options.batch_size * options.steps / run(options.steps)
    if rank == 0:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"images_per_second": rate, "peak_rss_mb": peak, "torch": torch.__version__}))


if __name__ == "__main__":
    main()
