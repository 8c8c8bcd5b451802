"""The trainer against PyTorch in fp64, from the same weights.

At the default initialisation even PyTorch's own fp32 gradients are 2% from its fp64 ones, so each block's
last scale starts at 0.2. What then remains is ReLU: one input that rounds to the other side of zero moves
every earlier gradient by about 1e-3. The first step therefore has PyTorch break those ties as the trainer
did, which allows a tolerance a hundred times tighter.
"""

import copy
import shutil
from types import SimpleNamespace

import pytest
import torch
import torchvision
from harness import ROOT, record, run, trainer
from numerics import CLASSES, IMAGES, assert_close, error, make_start
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

THREADS = 3
RATE, DECAY = 0.002, 0.05


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return make_start(tmp_path_factory.mktemp("numerics"), 64)


@pytest.fixture(scope="module")
def exact(start):
    """Takes three steps in PyTorch, and returns the loss, state and logits after each."""
    model = copy.deepcopy(start.model)
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE, momentum=0.9, weight_decay=DECAY)
    steps = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = cross_entropy(model.train()(start.images), start.labels)
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            logits = model.eval()(start.images)
        state = copy.deepcopy(model.state_dict())
        steps.append(SimpleNamespace(loss=loss.item(), state=state, logits=logits))
    return steps


def train(start, folder, *flags):
    # These have the same pixels, in files that are no copies.
    for image in shutil.copytree(start.folder / "data", folder / "val").rglob("*.png"):
        image.write_bytes(image.read_bytes() + b"\0")
    data = ["--train-dir", start.folder / "data", "--val-dir", "val", "--augment", "none"]
    sizes = ["--image-size", start.size, "--batch-size", IMAGES, "--val-batch-size", 7, "--threads", THREADS]
    weights = ["--init-weights", start.folder / "start.safetensors", "--save-weights", "end.safetensors"]
    trainer(["--no-cuda", *data, *sizes, *weights, "--base-lr", RATE, "--warmup-epochs", 0, *flags], folder)


def follow_relu_choices(model, outputs):
    """Has each ReLU pass what it passed in `outputs`, after checking that this only breaks ties."""

    def follow(relu, names):
        def forward(x):
            passed = outputs[names.pop(0)].permute(0, 3, 1, 2) > 0
            assert (x[passed != (x > 0)].abs() < 1e-4).all()
            return x * passed

        relu.forward = forward

    if isinstance(model, torchvision.models.ResNet):
        follow(model.relu, ["conv1"])
    else:
        for relu, name in (model.conv1[2], "conv1.0"), (model.conv1[5], "conv1.3"), (model.act1, "conv1.6"):
            follow(relu, [name])
    for name, block in model.named_modules():
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            follow(block.relu, [f"{name}.conv{index}" for index in (1, 2, 3)])
        elif hasattr(block, "act3"):
            for index in 1, 2, 3:
                follow(getattr(block, f"act{index}"), [f"{name}.conv{index}"])


# Winograd's blocks have sides of 4 and 2 at 64 px, and of 4 and 5 at 80 px.
@pytest.mark.parametrize(
    ("name", "algorithm", "size"),
    [
        ("resnet50", "auto", 64),
        ("resnet50", "direct", 64),
        ("resnet50", "auto", 80),
        ("resnet50d", "auto", 72),
        ("resnext50_32x4d", "auto", 72),
        ("resnext50_32x4d", "direct", 64),
    ],
)
def test_logits_loss_gradients_and_running_statistics(tmp_path, name, algorithm, size):
    start = make_start(tmp_path / "start", size, name)
    inputs = [start.folder / "start.safetensors", start.folder / "data", size, THREADS, algorithm]
    run(
        [ROOT / "build/tests/dump_forward", name, CLASSES, *inputs, "all", "forward.safetensors"],
        tmp_path,
    )
    forward = load_file(tmp_path / "forward.safetensors")
    train(start, tmp_path, "--epochs", 1, "--wd", 0, "--conv-algorithm", algorithm)
    tensors = load_file(tmp_path / "checkpoint-1.safetensors")

    model = copy.deepcopy(start.model)
    images, labels = start.images[forward["order"]], start.labels[forward["order"]]
    with torch.no_grad():
        assert error(forward["evaluation"].flatten(1), model.eval()(images)) < 2e-5
    follow_relu_choices(model, forward)
    logits = model.train()(images)
    loss = cross_entropy(logits, labels)
    loss.backward()
    assert error(forward["training"].flatten(1), logits.detach()) < 2e-5
    assert record(tmp_path)["epochs"][0]["train_loss"] == pytest.approx(loss.item(), rel=2e-6)

    # After one step without decay, the momentum is the gradient.
    gradients = {"momentum." + name: parameter.grad for name, parameter in model.named_parameters()}
    assert_close(tensors, gradients, median=2e-5, worst=1e-4)
    running = {name: value for name, value in model.state_dict().items() if "running" in name}
    assert_close(tensors, running, median=2e-6, worst=2e-5)


def test_three_steps_and_validation(start, exact, tmp_path):
    train(start, tmp_path, "--epochs", 3, "--wd", DECAY, "--keep-checkpoints", 1)
    ours = load_file(tmp_path / "end.safetensors")
    torchvision.models.resnet50(num_classes=CLASSES).load_state_dict(ours, strict=True)

    # The change is compared, since the weights themselves would agree even if nothing had been learned.
    before = start.model.state_dict()
    moved = {name: ours[name].double() - before[name] for name in before}
    assert_close(
        moved, {name: exact[2].state[name] - before[name] for name in before}, median=2e-2, worst=5e-2
    )

    for epoch, step in zip(record(tmp_path)["epochs"], exact, strict=True):
        assert epoch["train_loss"] == pytest.approx(step.loss, rel=1e-3)
        assert epoch["val_loss"] == pytest.approx(cross_entropy(step.logits, start.labels).item(), rel=1e-3)
        hits = step.logits.topk(5).indices == start.labels[:, None]
        assert epoch["val_top1"] * IMAGES == hits[:, 0].sum()
        assert epoch["val_top5"] * IMAGES == hits.sum()


def test_initialisation_is_distributed_as_torchvisions(start, tmp_path):
    flags = ["--image-size", 32, "--batch-size", IMAGES, "--num-classes", 1000, "--epochs", 1, "--base-lr", 0]
    trainer(["--no-cuda", "--train-dir", start.folder / "data", "--threads", 1, *flags], tmp_path)
    ours = load_file(tmp_path / "checkpoint-1.safetensors")
    for name, theirs in torchvision.models.resnet50().named_parameters():
        spread = theirs.std().item()
        noise = 6 * spread / theirs.numel() ** 0.5
        assert ours[name].mean().item() == pytest.approx(theirs.mean().item(), abs=noise), name
        assert ours[name].std().item() == pytest.approx(spread, abs=noise), name
        assert ours[name].abs().max().item() == pytest.approx(theirs.abs().max().item(), rel=0.4), name
