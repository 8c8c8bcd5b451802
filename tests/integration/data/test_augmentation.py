"""Each augmentation against torchvision's: the same result from the same draws, and the same distribution."""

import itertools
import math

import numpy as np
import pytest
import torch
from data_probe import assert_same_distribution, levels, load, load_with_details, noise, probe
from PIL import Image
from torchvision import transforms
from torchvision.transforms import InterpolationMode, autoaugment, functional, v2

SIZE = 32


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """Has 1, 3 and 12 images in its three classes."""
    folder = tmp_path_factory.mktemp("augmentation") / "train"
    for number, label in enumerate("abbbcccccccccccc"):
        (folder / label).mkdir(parents=True, exist_ok=True)
        noise(SIZE, SIZE, number).save(folder / label / f"{number:02}.png")
    return folder


def picture(kind):
    if kind == "noise":
        return noise(40, 40)
    # This one has a narrow range in two channels, and is flat in the third.
    pixels = np.asarray(noise(5, 5).resize((40, 40), Image.BICUBIC)) // 3 + 50
    return Image.fromarray(pixels * np.array([1, 1, 0], np.uint8))


def torchvisions_operations():
    """Returns each operation's name and magnitude, in the order of the probe's draws."""
    found = []
    for name, (magnitudes, is_signed) in transforms.TrivialAugmentWide()._augmentation_space(31).items():
        for strength, is_negative in itertools.product(range(31), [False, True]):
            magnitude = float(magnitudes[strength]) if magnitudes.ndim else 0.0
            if name.startswith("Translate"):
                magnitude = round(magnitude, 3)  # In fp32, 16 is 15.999999, which would be cut to 15.
            found.append((name, -magnitude if is_signed and is_negative else magnitude))
    return found


def apply(image, name, magnitude):
    return autoaugment._apply_op(image, name, magnitude, InterpolationMode.BILINEAR, None)


@pytest.mark.parametrize("kind", ["noise", "faint"])
def test_every_draw_of_trivial_augment_is_torchvisions(tmp_path, kind):
    image = picture(kind)
    (tmp_path / "in").write_bytes(image.tobytes())
    assert probe("trivial", 40, tmp_path / "in", tmp_path / "out").returncode == 0
    results = np.fromfile(tmp_path / "out", np.uint8).reshape(-1, 40, 40, 3).astype(int)
    for ours, (name, magnitude) in zip(results, torchvisions_operations(), strict=True):
        difference = np.abs(ours - np.asarray(apply(image, name, magnitude)))
        # torchvision keeps its magnitudes in fp32, which now and then tips a value over a whole number.
        assert difference.max() <= 1 and difference.mean() < 0.05, (name, magnitude)


def test_trivial_augment_draws_evenly_and_the_loader_applies_those_draws(split):
    draws = np.array(probe("draws", 50_000).stdout.split(), int).reshape(-1, 3)
    numbers = (draws[:, 0] * 31 + draws[:, 1]) * 2 + draws[:, 2]
    operations = torchvisions_operations()
    assert set(numbers) == set(range(len(operations)))
    assert_same_distribution(numbers, np.tile(np.arange(len(operations)), 100))

    for position, ours in enumerate(load(split, "resize", SIZE, trivial=True)):
        theirs = apply(noise(SIZE, SIZE, position), *operations[numbers[position]])
        assert (ours - levels(theirs)).abs().max() < 1.01


def test_padded_crops_are_torchvisions_and_equally_likely(split):
    padded = functional.pad(levels(noise(SIZE, SIZE)), 2)
    crops = [functional.crop(padded, top, left, SIZE, SIZE) for top in range(5) for left in range(5)]
    possible = torch.stack([*crops, *map(functional.hflip, crops)])
    found = []
    for ours in load(split, "pad_crop", SIZE, epochs=600)[::16]:
        (match,) = ((possible - ours).abs().amax((1, 2, 3)) < 0.01).nonzero()
        found.append(int(match))
    assert set(found) == set(range(50))
    assert_same_distribution(found, np.tile(np.arange(50), 100))


def sides_of(boxes):
    left, top, right, bottom = np.array(boxes).T
    return left, top, right - left, bottom - top, (right - left) * (bottom - top)


def test_random_erasing_is_torchvisions(split):
    plain = load_with_details(split, "resize", SIZE).inputs
    ours = load_with_details(split, "resize", SIZE, erase=0.25, epochs=500)
    for image, (left, top, right, bottom), found in zip(
        plain.repeat(4, 1, 1, 1), ours.erased, ours.inputs, strict=False
    ):
        assert torch.equal(found, functional.erase(image, top, left, bottom - top, right - left, 0))

    erased = ours.erased[ours.erased[:, 2] > 0]
    assert len(erased) / len(ours.erased) == pytest.approx(0.25, abs=0.02)
    torch.manual_seed(0)
    eraser = transforms.RandomErasing()
    drawn = (eraser.get_params(plain[0], eraser.scale, eraser.ratio, [0]) for _ in range(4000))
    theirs = [(left, top, left + width, top + height) for top, left, height, width, _ in drawn]
    for mine, reference in zip(sides_of(erased), sides_of(theirs), strict=True):
        assert_same_distribution(mine, reference)


def test_mixup_and_cutmix_are_torchvisions_for_the_same_draws(split):
    settings = {"batch": 4, "shuffle": True, "erase": 0.5, "epochs": 25}
    plain = load_with_details(split, "resize", SIZE, **settings)
    ours = load_with_details(split, "resize", SIZE, mixup=0.8, cutmix=1, **settings)
    assert 0.35 < (ours.shares == 1).mean() < 0.65
    assert (ours.targets.argmax(1).numpy() == ours.labels).all()
    for first in range(0, len(ours.inputs), 4):
        batch, box = slice(first, first + 4), ours.mixed[first].tolist()
        images, labels = plain.inputs[batch], torch.from_numpy(plain.labels[batch])
        if ours.shares[first] == 1:
            mix, draw = (
                v2.CutMix(num_classes=3),
                {"box": box, "lam_adjusted": 1 - sides_of(box)[-1] / SIZE**2},
            )
        else:
            mix, draw = v2.MixUp(num_classes=3), {"lam": 1 - ours.shares[first]}
        draw |= {"labels": labels, "batch_size": 4}
        torch.testing.assert_close(ours.inputs[batch], mix.transform(images, draw))
        torch.testing.assert_close(ours.targets[batch].float(), mix.transform(labels, draw))


@pytest.mark.parametrize("alpha", [0.2, 1.0, 8.0])
def test_the_draws_of_mixup_and_cutmix_are_distributed_as_torchvisions(split, alpha):
    torch.manual_seed(0)
    size, image = 8, torch.zeros(1, 3, 8, 8)
    mixup, cutmix = v2.MixUp(alpha=alpha), v2.CutMix(alpha=alpha)
    shares = load_with_details(split, "resize", size, mixup=alpha, epochs=200).shares
    assert_same_distribution(
        shares.round(4), np.round([mixup.make_params([image])["lam"] for _ in range(3000)], 4)
    )
    boxes = load_with_details(split, "resize", size, cutmix=alpha, epochs=200).mixed
    theirs = [cutmix.make_params([image])["box"] for _ in range(3000)]
    for mine, reference in zip(sides_of(boxes), sides_of(theirs), strict=True):
        assert_same_distribution(mine, reference)


def test_a_tiny_alpha_still_gives_a_share(split):
    shares = load_with_details(split, "resize", 8, mixup=1e-9, epochs=20).shares
    assert all(map(math.isfinite, shares)) and set(shares) == {0, 1}


def test_balanced_classes_are_distributed_as_a_weighted_random_samplers(split):
    ours = load_with_details(split, "resize", 8, shuffle=True, balance=True, epochs=500)
    torch.manual_seed(0)
    theirs = torch.utils.data.WeightedRandomSampler([1, *[1 / 3] * 3, *[1 / 12] * 12], 8000)
    assert_same_distribution(ours.images, list(theirs))
    assert np.bincount(ours.labels) / len(ours.labels) == pytest.approx([1 / 3] * 3, abs=0.02)
