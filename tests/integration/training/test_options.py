"""Each model, stem and optimiser option against PyTorch in fp64, for a few steps, on both back ends.

What is compared is how far each tensor moved, since the weights would agree even if nothing had been learned.
Every test also shows that PyTorch without the option is far outside the tolerance.

One ReLU input that rounds to the other side of zero can move a small network's gradients by several percent.
So the shifts start four deviations from zero, which leaves each channel almost always on or off.
test_numerics.py has ReLUs that go both ways.
"""

import copy
import functools
from dataclasses import dataclass, replace
from unittest import mock

import pytest
import torch
import torchvision
from data_probe import load_with_details
from harness import EMULATOR, on_both_backends, record, trainer
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, MultiStepLR, PolynomialLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torchvision.models.resnet import BasicBlock, Bottleneck, ResNet

CLASSES, IMAGES, MOMENTUM = 4, 8, 0.9
TOLERANCE = 5e-3


@dataclass(frozen=True)
class Recipe:
    """An epoch is one batch, so the order of the images does not matter."""

    model: str = "tiny"
    small_stem: bool = False
    size: int = 16
    steps: int = 4
    rate: float = 0.02
    decay: float = 0.05
    schedule: str = "constant"
    nesterov: bool = False
    smoothing: float = 0
    decays_vectors: bool = True
    lars_trust: float = 0
    adamw: bool = False
    muon: bool = False
    head_factor: float = 1
    max_norm: float = 0
    ema: float = 0
    frozen: bool = False

    def flags(self):
        options = [
            (self.small_stem, ["--stem", "small"]),
            (self.schedule == "cosine", ["--lr-schedule", "cosine"]),
            (self.schedule == "step", ["--lr-schedule", "step", "--lr-steps", "1,3", "--lr-gamma", 0.25]),
            (self.nesterov, ["--nesterov"]),
            (self.smoothing, ["--label-smoothing", self.smoothing]),
            (not self.decays_vectors, ["--no-decay-norm-bias"]),
            (self.lars_trust, ["--optimizer", "lars", "--lars-trust", self.lars_trust]),
            (self.schedule == "poly", ["--lr-schedule", "poly", "--lr-power", 1.5]),
            (self.adamw, ["--optimizer", "adamw"]),
            (self.muon, ["--optimizer", "muon"]),
            (self.head_factor != 1, ["--head-lr-factor", self.head_factor]),
            (self.max_norm, ["--clip-grad-norm", self.max_norm]),
            (self.ema, ["--ema", self.ema]),
            (self.frozen, ["--freeze", "backbone"]),
        ]
        shape = ["--model", self.model, "--image-size", self.size, "--batch-size", IMAGES]
        sgd = ["--epochs", self.steps, "--lr", self.rate, "--wd", self.decay, "--warmup-epochs", 0]
        return shape + sgd + [word for chosen, words in options if chosen for word in words]


class Lars(torch.optim.Optimizer):
    """Algorithm 1 of You, Gitman and Ginsburg (2017). Vectors have a local rate of 1."""

    def __init__(self, groups, lr, trust):
        super().__init__(groups, {"lr": lr})
        self.trust = trust

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            decay = group["weight_decay"]
            for w in group["params"]:
                local = self.trust * w.norm() / (w.grad.norm() + decay * w.norm()) if w.dim() > 1 else 1
                velocity = MOMENTUM * self.state[w].get("v", 0) + group["lr"] * local * (w.grad + decay * w)
                self.state[w]["v"] = velocity
                w -= velocity


class MuonWithAdamw(torch.optim.AdamW):
    """PyTorch's Muon takes only matrices, so it gets views of the filters. It stays in fp64 here."""

    def __init__(self, groups, recipe):
        super().__init__(groups, recipe.rate)
        self.views = {w: w.detach().flatten(1) for w in groups[0]["params"] if w.dim() == 4}
        settings = {"nesterov": recipe.nesterov, "ns_steps": 3, "adjust_lr_fn": "match_rms_adamw"}
        self.muon = torch.optim.Muon(self.views.values(), recipe.rate, recipe.decay, MOMENTUM, **settings)

    def step(self):
        self.muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        for w, view in self.views.items():
            view.grad, w.grad = w.grad.flatten(1), None
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            self.muon.step()
        super().step()


def make_model(recipe):
    torch.manual_seed(0)
    if recipe.model.startswith("tiny"):
        model = copy.deepcopy(tiny_model(BasicBlock if recipe.model == "tiny-basic" else Bottleneck))
    else:
        model = torchvision.models.get_model(recipe.model, num_classes=CLASSES)
    if recipe.small_stem:
        model.conv1 = nn.Conv2d(3, model.conv1.out_channels, 3, padding=1, bias=False)
        model.maxpool = nn.Identity()
    for norm in scale_last_norms(model, 0.2).modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.bias.data = norm.weight.data * torch.where(torch.arange(norm.num_features) % 4 == 3, -4, 4)
    return model


@functools.cache
def tiny_model(block):
    model = ResNet(block, [1, 1, 1, 1])
    model.inplanes = 8
    model.conv1, model.bn1 = nn.Conv2d(3, 8, 7, stride=2, padding=3, bias=False), nn.BatchNorm2d(8)
    model.layer1, model.layer2 = model._make_layer(block, 8, 2), model._make_layer(block, 16, 1, stride=2)
    model.layer3 = model.layer4 = nn.Identity()
    model.fc = nn.Linear(model.inplanes, CLASSES)
    return model


def scale_last_norms(model, value):
    for block in model.modules():
        if isinstance(block, BasicBlock | Bottleneck):
            nn.init.constant_((block.bn2 if isinstance(block, BasicBlock) else block.bn3).weight, value)
    return model


def make_batch(size):
    generator = torch.Generator().manual_seed(1)
    pixels = torch.randint(0, 256, (IMAGES, size, size, 3), dtype=torch.uint8, generator=generator)
    # The classes are uneven, because label smoothing would otherwise cancel in the bias.
    return pixels, torch.tensor([0, 0, 0, 0, 0, 1, 2, 3])


def in_pytorch(model, recipe, batches=None):
    """Returns the last state, and each step's loss. `batches` gives each step its images and targets."""
    torch.set_num_threads(1)
    model = copy.deepcopy(model).double().train(not recipe.frozen).requires_grad_(not recipe.frozen)
    model.fc.requires_grad_()

    def warmed_up(averages, weights, count):
        # The count includes the first weights.
        get_ema_multi_avg_fn(min(recipe.ema, int(count) / (9 + int(count))))(averages, weights, count)

    average = AveragedModel(model, multi_avg_fn=warmed_up, use_buffers=True)
    average.update_parameters(model)
    pixels, labels = make_batch(recipe.size)
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    images = normalize(pixels.permute(0, 3, 1, 2).double() / 255)

    body = [w for name, w in model.named_parameters() if not name.startswith("fc.")]
    vector_decay, head_rate = recipe.decay if recipe.decays_vectors else 0, recipe.rate * recipe.head_factor
    groups = [
        {"params": [w for w in body if w.dim() > 1], "weight_decay": recipe.decay},
        {"params": [w for w in body if w.dim() == 1], "weight_decay": vector_decay},
        {"params": [model.fc.weight], "weight_decay": recipe.decay, "lr": head_rate},
        {"params": [model.fc.bias], "weight_decay": vector_decay, "lr": head_rate},
    ]
    if recipe.lars_trust:
        optimizer = Lars(groups, recipe.rate, recipe.lars_trust)
    elif recipe.muon:
        optimizer = MuonWithAdamw(groups, recipe)
    elif recipe.adamw:
        optimizer = torch.optim.AdamW(groups, recipe.rate)
    else:
        optimizer = torch.optim.SGD(groups, recipe.rate, MOMENTUM, nesterov=recipe.nesterov)
    if recipe.schedule == "cosine":
        schedule = CosineAnnealingLR(optimizer, recipe.steps)
    elif recipe.schedule == "poly":
        schedule = PolynomialLR(optimizer, recipe.steps, 1.5)
    else:
        schedule = MultiStepLR(optimizer, [1, 3] if recipe.schedule == "step" else [], 0.25)

    losses = []
    for inputs, targets in batches or [(images, labels)] * recipe.steps:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets, label_smoothing=recipe.smoothing)
        loss.backward()
        if recipe.max_norm:
            nn.utils.clip_grad_norm_(model.parameters(), recipe.max_norm)
        optimizer.step()
        schedule.step()
        average.update_parameters(model)
        losses.append(loss.item())
    return (average.module if recipe.ema else model).state_dict(), losses


def in_trainer(backend, folder, recipe, *flags):
    """Returns the same as in_pytorch()."""
    for index, (image, label) in enumerate(zip(*make_batch(recipe.size), strict=True)):
        (folder / f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.numpy()).save(folder / f"data/{label}/{index}.png")
    files = ["--train-dir", "data", "--augment", "none", "--save-weights", "end.st", "--keep-checkpoints", 1]
    device = ["--backend", backend, "--precision", "fp32", "--threads", 1]
    trainer([*recipe.flags(), *files, *device, *flags], folder, env={"TRAINER_CUDA_LIBRARY": EMULATOR})
    assert record(folder)["layout"]["backend"] == backend
    return load_file(folder / "end.st"), [epoch["train_loss"] for epoch in record(folder)["epochs"]]


def from_weights_of(model, folder):
    save_file(model.state_dict(), folder / "start.st")
    return ["--init-weights", "start.st"]


def errors(state, exact, model):
    """Returns each tensor's error relative to how far it moved, with room for rounding if it stood still.

    A frozen tensor of zeros must stay so to the bit.
    """
    return {
        name: float(
            (state[name] - exact[name]).norm() / ((exact[name] - start).norm() + 1e-4 * start.norm() + 1e-300)
        )
        for name, start in model.state_dict().items()
        if start.is_floating_point() and name in state
    }


def assert_matches(ours, exact, without, model):
    """`ours` and `exact` are a state and its losses. `without` is PyTorch's state without what is tested."""
    assert ours[0].keys() == exact[0].keys()
    found = errors(ours[0], exact[0], model)
    effect = max(errors(without, exact[0], model).values())
    print(f"error {max(found.values()):.1e}, effect {effect:.1e}")
    assert not {name: error for name, error in found.items() if not error < TOLERANCE}
    assert ours[1] == pytest.approx(exact[1], rel=1e-4)
    assert effect > 20 * TOLERANCE


LARS = Recipe(lars_trust=0.02, rate=0.1)
OPTIONS = {
    "cosine": (Recipe(), {"schedule": "cosine"}),
    "step": (Recipe(), {"schedule": "step"}),
    "nesterov": (Recipe(), {"nesterov": True}),
    "label_smoothing": (Recipe(), {"smoothing": 0.2}),
    "no_vector_decay": (Recipe(), {"decays_vectors": False}),
    "lars": (Recipe(rate=0.1), {"lars_trust": 0.02}),
    "poly": (Recipe(), {"schedule": "poly"}),
    "clipping": (Recipe(rate=0.1), {"max_norm": 0.3}),
    "head_rate": (Recipe(), {"head_factor": 0.3}),
    "ema": (Recipe(), {"ema": 0.2}),
    "frozen": (Recipe(rate=0.002), {"frozen": True}),
    # Only a changing rate shows whether it is applied before the momentum.
    "lars_cosine": (replace(LARS, model="tiny-basic", decays_vectors=False), {"schedule": "cosine"}),
}


@on_both_backends
@pytest.mark.parametrize("option", OPTIONS)
def test_an_optimiser_option(tmp_path, backend, option):
    plain, change = OPTIONS[option]
    recipe = replace(plain, **change)
    model = make_model(recipe)
    ours = in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path))
    assert_matches(ours, in_pytorch(model, recipe), in_pytorch(model, plain)[0], model)


@on_both_backends
@pytest.mark.parametrize("decays_vectors", [True, False])
def test_adamw(tmp_path, backend, decays_vectors):
    """Only the head learns, since AdamW turns the rounding error of a zero gradient into a whole step."""
    plain = Recipe(rate=0.01, decay=2, frozen=True, decays_vectors=decays_vectors, schedule="cosine")
    recipe = replace(plain, adamw=True)
    model = make_model(recipe)
    ours = in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path))
    without_decay = in_pytorch(model, replace(recipe, decay=0))[0]
    for without in in_pytorch(model, plain)[0], without_decay:
        assert_matches(ours, in_pytorch(model, recipe), without, model)


MUON = Recipe(muon=True, rate=0.01, decay=1, head_factor=0.3, decays_vectors=False, schedule="poly")


@on_both_backends
@pytest.mark.parametrize(
    ("plain", "change"),
    [
        (replace(MUON, muon=False, adamw=True), {"muon": True, "adamw": False}),
        (replace(MUON, model="tiny-basic", rate=0.03), {"nesterov": True}),
    ],
    ids=["muon", "nesterov"],
)
def test_muon(tmp_path, backend, plain, change):
    """The shifts are left out, since many have a zero gradient, and so are the means that they move."""
    recipe = replace(plain, **change)
    model = make_model(recipe)

    def scales_and_matrices(result):
        return {name: it for name, it in result[0].items() if name.endswith("weight")}, result[1]

    ours = scales_and_matrices(in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path)))
    exact, without = (scales_and_matrices(in_pytorch(model, it)) for it in (recipe, plain))
    assert_matches(ours, exact, without[0], model)


@on_both_backends
def test_training_takes_the_loaders_augmented_images_and_mixed_targets(tmp_path, backend):
    recipe = Recipe(smoothing=0.1)
    model = make_model(recipe)
    flags = ["--augment", "standard", "--crop-scale", 0.5, "--trivial-augment", "--random-erase", 0.5]
    flags += ["--mixup", 2, "--cutmix", 3, "--balance-classes", "--seed", 7]
    ours = in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path), *flags)
    settings = {
        "scale": 0.5,
        "trivial": True,
        "erase": 0.5,
        "mixup": 2,
        "cutmix": 3,
        "balance": True,
        "seed": 7,
    }
    loaded = load_with_details(
        tmp_path / "data", "random_crop", 16, batch=IMAGES, shuffle=True, epochs=4, **settings
    )
    assert 1 in loaded.shares and min(loaded.shares) < 1
    images = loaded.inputs.double().split(IMAGES)
    mixed = list(zip(images, loaded.targets.split(IMAGES), strict=True))
    unmixed = [(inputs, targets.argmax(1)) for inputs, targets in mixed]
    assert_matches(ours, in_pytorch(model, recipe, mixed), in_pytorch(model, recipe, unmixed)[0], model)


@on_both_backends
@pytest.mark.parametrize("name", ["tiny", "tiny-basic"])
def test_zeroed_last_scales(tmp_path, backend, name):
    recipe = Recipe(model=name)
    plain = make_model(recipe)
    model = scale_last_norms(copy.deepcopy(plain), 0)
    ours = in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path))
    assert_matches(ours, in_pytorch(model, recipe), in_pytorch(plain, recipe)[0], model)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_the_scales_that_start_at_zero_are_torchvisions(tmp_path, name):
    standing_still = Recipe(model=name, size=40, steps=1, rate=1e-12)
    ours, _ = in_trainer("cpu", tmp_path, standing_still, "--zero-init-residual")
    for key, theirs in torchvision.models.get_model(name, zero_init_residual=True).named_parameters():
        assert (ours[key].abs().max() < 1e-6) == (theirs.abs().max() == 0), key


@on_both_backends
@pytest.mark.parametrize("name", ["tiny", "tiny-basic"])
def test_the_small_stem(tmp_path, backend, name):
    recipe = Recipe(model=name, small_stem=True, size=10)
    model = make_model(recipe)
    pooled = copy.deepcopy(model)
    pooled.maxpool = nn.MaxPool2d(3, 2, 1)
    ours = in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path))
    assert_matches(ours, in_pytorch(model, recipe), in_pytorch(pooled, recipe)[0], model)


@functools.cache
def whole_model_in_pytorch(recipe):
    """Returns the model, its result, and the last state of a copy that lacks a block."""
    model = make_model(recipe)
    shorter = copy.deepcopy(model)
    shorter.layer3[-1] = nn.Identity()
    return model, in_pytorch(model, recipe), in_pytorch(shorter, recipe)[0]


@on_both_backends
@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(model="resnet18", size=40, steps=2, decay=0),
        Recipe(model="resnet18", small_stem=True, size=10, steps=2, decay=0),
        Recipe(model="resnet50", size=40, steps=2, decay=0),
        Recipe(model="resnet101", size=40, steps=2, decay=0),
    ],
    ids=["resnet18", "resnet18_small_stem", "resnet50", "resnet101"],
)
def test_a_whole_model(tmp_path, backend, recipe):
    model, exact, shorter = whole_model_in_pytorch(recipe)
    ours = in_trainer(backend, tmp_path, recipe, *from_weights_of(model, tmp_path))
    assert_matches(ours, exact, shorter, model)
    # There is no decay, so each filter moved by its own gradient alone.
    unmoved = errors(model.state_dict(), exact[0], model)
    assert min(unmoved[name] for name, w in model.named_parameters() if w.dim() > 1) > 20 * TOLERANCE


@pytest.mark.parametrize("name", ["resnet34", "resnet152", "wide_resnet50_2"])
def test_a_further_model(tmp_path, name):
    """These have no new kind of layer, so one step on one back end shows that they are built right."""
    recipe = Recipe(model=name, size=40, steps=1, decay=0)
    model = make_model(recipe)
    ours = in_trainer("cpu", tmp_path, recipe, *from_weights_of(model, tmp_path))
    assert_matches(ours, in_pytorch(model, recipe), model.state_dict(), model)
