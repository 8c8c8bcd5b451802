"""The transforms against torchvision's: the pixels, and the distribution of random crops."""

import numpy as np
import pytest
import torch
from data_probe import assert_same_distribution, levels, load, noise, probe
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import functional

SHAPES = [(64, 64), (500, 375), (333, 500), (75, 73), (78, 73), (1, 1), (900, 7), (3, 200), (1300, 1100)]
# PIL rounds after each of its two passes. The loader rounds once, and only for images too large to store.
MAX_LEVELS = 1.01


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transforms") / "train/class"
    folder.mkdir(parents=True)
    for number, shape in enumerate(SHAPES * 2):
        noise(*shape, number).save(folder / f"{number:02}.JPEG")
    return folder.parent


def crops(width, height, count, scale=0.08):
    """Returns rows of top, left, height, width and flip."""
    return np.array(probe("crops", width, height, count, scale).stdout.split(), int).reshape(count, 5)


def assert_same_pixels(ours, images):
    for number, (mine, image) in enumerate(zip(ours, images, strict=True)):
        assert (mine - levels(image)).abs().max() <= MAX_LEVELS, f"image {number}"


@pytest.mark.parametrize("size", [33, 64, 224])
def test_validation_is_resize_and_center_crop(split, size):
    theirs = transforms.Compose([transforms.Resize(size * 256 // 224), transforms.CenterCrop(size)])
    assert_same_pixels(load(split, "center_crop", size), [x for x, _ in datasets.ImageFolder(split, theirs)])


def test_validation_takes_another_share_of_the_centre(split):
    theirs = transforms.Compose([transforms.Resize(67), transforms.CenterCrop(64)])
    expected = [x for x, _ in datasets.ImageFolder(split, theirs)]
    assert_same_pixels(load(split, "center_crop", 64, crop=0.95), expected)


@pytest.mark.parametrize("size", [64, 224])
def test_no_augmentation_resizes_the_whole_image(split, size):
    theirs = transforms.Resize((size, size))
    assert_same_pixels(load(split, "resize", size), [x for x, _ in datasets.ImageFolder(split, theirs)])


@pytest.mark.parametrize("size", [64, 224])
def test_training_is_resized_crop_and_flip(split, size):
    expected = []
    for position, (image, _) in enumerate(datasets.ImageFolder(split)):
        *box, flip = crops(*image.size, position + 1)[-1].tolist()
        image = functional.resized_crop(image, *box, [size, size])
        expected.append(functional.hflip(image) if flip else image)
    assert_same_pixels(load(split, "random_crop", size), expected)


@pytest.mark.parametrize("size", [33, 224])
def test_bicubic_is_pillows(tmp_path, size):
    (tmp_path / "train/a").mkdir(parents=True)
    for number, shape in enumerate(SHAPES):
        # Pillow also clips between its two passes, which levels in the middle never need.
        noise(*shape, number).point(lambda level: 64 + level // 2).save(tmp_path / f"train/a/{number}.png")
    theirs = transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC)
    for mine, (image, _) in zip(
        load(tmp_path / "train", "resize", size, bicubic=True),
        datasets.ImageFolder(tmp_path / "train", theirs),
        strict=True,
    ):
        # The negative weights make the first pass's rounding count up to 1.25 times.
        assert (mine - levels(image)).abs().max() <= 0.5 + 0.5 * 1.25 + 0.01


def features(boxes):
    top, left, height, width = boxes.T[:4]
    return top, left, height, width, height * width, width / height, top + height, left + width, top - left


# The thin shapes often, or always, use up their ten attempts and fall back to the middle.
@pytest.mark.parametrize(
    ("shape", "scale"),
    [*((shape, 0.08) for shape in [(64, 64), (500, 375), (40, 400), (300, 9), (5, 4)]), ((64, 64), 0.6)],
)
def test_random_crops_are_distributed_as_torchvisions(shape, scale):
    torch.manual_seed(0)
    crop, image = transforms.RandomResizedCrop(1, (scale, 1)), Image.new("L", shape)
    theirs = np.array([crop.get_params(image, crop.scale, crop.ratio) for _ in range(5_000)])
    ours = crops(*shape, 100_000, scale)

    for mine, reference in zip(features(ours), features(theirs), strict=True):
        assert_same_distribution(mine, reference)
    assert ours[:, 4].mean() == pytest.approx(0.5, abs=0.01)
