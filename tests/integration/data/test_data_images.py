"""Odd files give the labels and pixels that torchvision gives; bad ones are named."""

import io
import os
import struct

import numpy as np
import pytest
from data_probe import levels, load, noise, probe
from harness import ROOT, TINY, run, trainer
from PIL import Image, ImageOps
from torchvision import datasets

SIDE = 48
PICTURE = noise(SIDE, SIDE)


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def with_alpha(mode):
    image = PICTURE.convert(mode)
    image.putalpha(noise(SIDE, SIDE, 1).convert("L"))
    return image


def rotated_by_exif(kind, orientation=6, picture=PICTURE):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(picture, kind, exif=exif)


def with_black_ink():
    return Image.merge("CMYK", [*PICTURE.split(), noise(SIDE, SIDE, 1).split()[0]])


def with_thumbnail(jpeg):
    payload = b"JFXX\0\x10" + encode(noise(8, 8), "JPEG")
    return jpeg[:2] + b"\xff\xe0" + struct.pack(">H", len(payload) + 2) + payload + jpeg[2:]


def bmp(bits, rows, compression=0, height=SIDE, masks=()):
    """Builds the kinds of BMP that Pillow reads but does not write."""
    tables = struct.pack(f"<{len(masks)}I", *masks) + NOISE[: 4 << bits if bits <= 8 else 0]
    header = struct.pack("<IiiHHI20x", 40, SIDE, height, 1, bits, compression)
    return b"BM" + struct.pack("<8xI", 54 + len(tables)) + header + tables + rows


def ascii_pnm(header, brightest, channels=1):
    values = np.frombuffer(NOISE, np.uint8)[: channels * SIDE * SIDE] % (brightest + 1)
    return f"{header}\n{' '.join(map(str, values))}\n".encode()


def with_offset(gif):
    """Moves a GIF's smaller frame into a screen of the usual size."""
    at = gif.index(b",\0\0\0\0")
    screen = gif[:6] + struct.pack("<HH", SIDE, SIDE) + gif[10 : at + 1]
    return screen + struct.pack("<HH", 5, 9) + gif[at + 5 :]


NOISE = PICTURE.tobytes()
RUNS = b"".join(bytes([SIDE - 8, row, 0, 8]) + NOISE[8 * row : 8 * row + 8] + b"\0\0" for row in range(SIDE))
NIBBLE_RUNS = b"".join(bytes([SIDE - 8, row, 0, 8, 1, 35, 69, 103, 0, 0]) for row in range(SIDE))
JPEG = encode(PICTURE, "JPEG")
PNG = encode(PICTURE, "PNG")
GOOD = {
    "greyscale.JPEG": encode(PICTURE.convert("L"), "JPEG"),
    "cmyk.JPEG": encode(with_black_ink(), "JPEG"),
    "progressive.jpg": encode(PICTURE, "JPEG", progressive=True),
    "restart-markers.JpG": encode(PICTURE, "JPEG", restart_marker_blocks=2),
    "trailing-bytes.jpeg": JPEG + b"\0\xff\xd8 more",
    "thumbnail.jpg": with_thumbnail(JPEG),
    "exif.jpg": rotated_by_exif("JPEG"),
    "exif.png": rotated_by_exif("PNG"),
    "exif.webp": rotated_by_exif("WEBP"),
    "really-a-png.JPEG": PNG,
    "rgba.PNG": encode(with_alpha("RGBA"), "PNG"),
    "grey-alpha.png": encode(with_alpha("LA"), "PNG"),
    "palette.png": encode(PICTURE.quantize(), "PNG"),
    "palette-transparent.png": encode(PICTURE.quantize(16), "PNG", transparency=3),
    "one-bit.png": encode(PICTURE.convert("1"), "PNG"),
    "plain.bmp": encode(PICTURE, "BMP"),
    "top-down.bmp": bmp(24, NOISE, height=-SIDE),
    "four-bit.bmp": bmp(4, NOISE[: SIDE * SIDE // 2]),
    "555.bmp": bmp(16, NOISE[: 2 * SIDE * SIDE]),
    "565.bmp": bmp(16, NOISE[: 2 * SIDE * SIDE], 3, masks=(0xF800, 0x7E0, 0x1F)),
    "runs.bmp": bmp(8, RUNS + b"\0\1", 1),
    "four-bit-runs.bmp": bmp(4, NIBBLE_RUNS + b"\0\1", 2),
    "os2.bmp": b"BM" + struct.pack("<8xIIHHHH", 26, 12, SIDE, SIDE, 1, 24) + NOISE,
    "ascii-bits.pgm": ascii_pnm(f"P1 {SIDE} {SIDE}", 1),
    "ascii.pgm": ascii_pnm(f"P2 {SIDE} {SIDE} 15", 15),
    "ascii.ppm": ascii_pnm(f"P3 {SIDE} {SIDE} 100", 100, 3),
    "16-bit.ppm": f"P6 {SIDE} {SIDE} 65535\n".encode() + 2 * NOISE,
    "not-interlaced-gif.jpg": encode(PICTURE, "GIF", interlace=False),
    "offset-gif.jpg": with_offset(encode(noise(20, 30), "GIF")),
    "comment.ppm": encode(PICTURE, "PPM").replace(b"\n", b"\n# 99999 99999\n", 1),
    "plain.pgm": encode(PICTURE.convert("L"), "PPM"),
    "plain.tif": encode(PICTURE, "TIFF"),
    "lzw.tiff": encode(PICTURE, "TIFF", compression="tiff_lzw"),
    "lossy.webp": encode(PICTURE, "WEBP"),
    "lossless.webp": encode(PICTURE, "WEBP", lossless=True),
    "really-a-gif.jpg": encode(PICTURE, "GIF"),
    "padded-without-end.jpg": JPEG[:-2] + bytes(512),
}


def split_of(tmp_path, files):
    for name, content in files.items():
        path = tmp_path / "train" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "train"


def refusal(split):
    result = probe("load", split, "resize", SIDE, split.parent / "inputs.bin")
    assert result.returncode == 2
    return result.stderr


@pytest.mark.parametrize("name", GOOD)
def test_odd_images_give_torchvisions_pixels(tmp_path, name):
    split = split_of(tmp_path, {f"a/{name}": GOOD[name]})
    difference = load(split, "resize", SIDE, pillow=True)[0] - levels(datasets.ImageFolder(split)[0][0])
    assert difference.abs().max() < 0.01


@pytest.mark.parametrize(
    "options", ["-t -w 32 -l 16", "-p separate", "-t -p separate -c zip", "-B -c packbits", "-r 5 -c lzw:2"]
)
def test_a_tiffs_layout_changes_no_pixel(tmp_path, options):
    split = split_of(tmp_path, {"a/plain.tif": GOOD["plain.tif"]})
    run([ROOT / ".deps/bin/tiffcp", *options.split(), "plain.tif", "other.tif"], split / "a")
    other, plain = load(split, "resize", SIDE)
    assert other.equal(plain)


def test_every_orientation_of_a_tiff_gives_pillows_pixels(tmp_path):
    turned = {f"a/{n}.tif": encode(noise(30, SIDE), "TIFF", tiffinfo={0x0112: n}) for n in range(1, 9)}
    split = split_of(tmp_path, turned)
    for ours, (theirs, _) in zip(load(split, "resize", SIDE), datasets.ImageFolder(split), strict=True):
        assert (ours - levels(theirs.resize((SIDE, SIDE), Image.BILINEAR))).abs().max() <= 1


def in_mode(mode):
    other = noise(SIDE, SIDE, 1).split()[0]
    if mode in ("RGBA", "RGBX", "CMYK"):
        return Image.merge(mode, [*PICTURE.split(), other])
    if mode in ("LA", "PA"):
        image = PICTURE.convert(mode[0]).convert(mode)
        image.putalpha(other)
        return image
    types = {"I;16": "<u2", "I;16B": ">u2", "I": "<i4", "F": "<f4"}
    if mode in types:
        return Image.frombytes(mode, PICTURE.size, (np.array(other) * 0.99).astype(types[mode]).tobytes())
    return PICTURE.convert(mode)


FRAMES = {"save_all": True, "append_images": [noise(SIDE, SIDE, 2)]}
# Each row has a format, its options, and all modes that Pillow writes in it, except TIFF's LAB.
MODES = [
    ("JPEG", {}, "1 L RGB RGBX CMYK YCbCr"),
    ("MPO", FRAMES, "RGB"),
    ("PNG", {}, "1 L LA P RGB RGBA I;16 I;16B"),
    ("PNG", {"transparency": 3}, "L P I;16"),
    ("PNG", FRAMES, "RGB RGBA"),
    ("BMP", {}, "1 L P RGB RGBA"),
    ("PPM", {}, "1 L RGB RGBA I I;16 F"),
    ("GIF", {}, "1 L LA P RGB RGBA I F"),
    ("GIF", {"transparency": 3, **FRAMES}, "L P RGBA"),
    ("WEBP", {}, "L RGB RGBA"),
    ("WEBP", {"lossless": True, **FRAMES}, "RGB RGBA"),
    *(
        ("TIFF", options, "1 L LA P PA RGB RGBA RGBX CMYK I I;16 F")
        for options in ({}, {"compression": "tiff_lzw"}, {"big_tiff": True}, {"tiffinfo": {0x0112: 6}})
    ),
    ("TIFF", {"compression": "jpeg"}, "L RGB RGBA YCbCr"),
    ("TIFF", {}, "I;16B"),
]


@pytest.mark.parametrize(("kind", "options", "modes"), MODES)
def test_every_mode_gives_pillows_pixels(tmp_path, kind, options, modes):
    files = {
        f"a/{number:02}.jpg": encode(in_mode(mode), kind, **options)
        for number, mode in enumerate(modes.split())
    }
    split = split_of(tmp_path, files)
    for mode, ours, (theirs, _) in zip(
        modes.split(), load(split, "resize", SIDE, pillow=True), datasets.ImageFolder(split), strict=True
    ):
        # libtiff rounds CMYK down.
        assert (ours - levels(theirs)).abs().max() < (1.01 if (kind, mode) == ("TIFF", "CMYK") else 0.01), (
            mode
        )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_photograph_is_upright_in_every_orientation(tmp_path, kind):
    files = {f"a/{n}.jpg": rotated_by_exif(kind, n, noise(30, SIDE)) for n in range(1, 9)}
    for ours, file in zip(load(split_of(tmp_path, files), "resize", SIDE), files.values(), strict=True):
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        assert (ours - levels(upright.resize((SIDE, SIDE), Image.BILINEAR))).abs().max() <= 1


def test_transparency_shows_white_unless_the_drawing_is_white_too(tmp_path):
    white_drawing = Image.new("RGBA", PICTURE.size, "white")
    white_drawing.putalpha(PICTURE.split()[0])
    files = [
        *(encode(with_alpha("RGBA"), kind) for kind in ("PNG", "TIFF", "WEBP")),
        *(encode(with_alpha("LA"), kind) for kind in ("PNG", "TIFF")),
        *(encode(PICTURE.quantize(16), kind, transparency=3) for kind in ("PNG", "GIF")),
        encode(white_drawing, "PNG"),
    ]
    split = split_of(tmp_path, {f"a/{number}.png": file for number, file in enumerate(files)})
    for number, ours in enumerate(load(split, "resize", SIDE)):
        background = Image.new("RGBA", PICTURE.size, "black" if number == len(files) - 1 else "white")
        shown = Image.alpha_composite(background, Image.open(io.BytesIO(files[number])).convert("RGBA"))
        assert (ours - levels(shown.convert("RGB"))).abs().max() < 0.01, number


@pytest.mark.parametrize(
    ("kind", "dtype", "black", "white"),
    [
        *((kind, "u2", 0, white) for kind in ("PNG", "TIFF", "PPM") for white in (4095, 65535)),
        ("TIFF", "f4", 0, 1),
        ("PPM", "f4", 0, 255),
        ("TIFF", "i4", -1023, 2047),
    ],
)
def test_deep_grey_has_one_scale_for_the_whole_set(tmp_path, kind, dtype, black, white):
    ramp = np.linspace(black, white, SIDE * SIDE).reshape(SIDE, SIDE)
    images = [(ramp * gain).astype(dtype) for gain in (0.9, 0.04)]
    split = split_of(
        tmp_path, {f"a/{n}.png": encode(Image.fromarray(it), kind) for n, it in enumerate(images)}
    )
    for ours, values in zip(load(split, "resize", SIDE), images, strict=True):
        assert np.abs(ours.numpy() - (values - float(black)) * 255 / (white - black)).max() < 0.51


def test_weights_keep_their_grey_range(tmp_path):
    def scan(level):
        return encode(Image.new("I;16", (9, 9), level), "PNG")

    def predict(level, *flags, **options):
        (tmp_path / "new.png").write_bytes(scan(level))
        files = ["--weights", "w", "--images", "new.png", "--predictions", "p.csv"]
        return trainer(["predict", "--no-cuda", *files, *flags], tmp_path, **options)

    split = split_of(tmp_path, {"a/x.png": scan(200), "b/x.png": scan(4000)})
    trainer([*TINY, "--train-dir", split, "--batch-size", 2, "--epochs", 1, "--save-weights", "w"], tmp_path)
    predict(200, "--record", "r.json")
    assert '"grey_range": "0,4095"' in (tmp_path / "r.json").read_text()
    assert "needs another --grey-range than 0,4095" in predict(60000, expect=2).errors[0]
    predict(60000, "--grey-range", "0,65535")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_decoders_warning_names_its_file_once(tmp_path, ranks):
    scan = JPEG.index(b"\xff\xda")
    files = {
        "a/stray-bytes.jpg": JPEG[:scan] + b"junk" + JPEG[scan:],
        "a/plain.jpg": JPEG,
        "b/plain.png": PNG,
        "b/bad-profile.png": encode(PICTURE, "PNG", icc_profile=b"which Pillow does not apply"),
    }
    flags = [*TINY, "--train-dir", split_of(tmp_path, files), "--batch-size", 1, "--epochs", 4]
    lines = [line for line in trainer(flags, tmp_path, ranks).err.splitlines() if "global batch" not in line]
    assert len(lines) == 1 and "stray-bytes.jpg may be damaged (Corrupt" in lines[0]


@pytest.mark.parametrize(("mode", "kind"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "PNG")])
def test_pure_red_stays_red(tmp_path, mode, kind):
    split = split_of(tmp_path, {"a/red.JPEG": encode(Image.new("RGB", (9, 9), "red").convert(mode), kind)})
    assert load(split, "resize", SIDE).mean((0, 2, 3)).tolist() == pytest.approx([255, 0, 0], abs=1.01)


def test_order_and_classes_are_torchvisions(tmp_path):
    names = [
        "b/10.jpg",
        "b/9.JPG",
        "b/images/0.jpg",
        "b/Z.png",
        "B/1.jpg",
        "10/1.jpg",
        "9/1.jpg",
        "é ß/ü.jpg",
    ]
    split = split_of(tmp_path, dict.fromkeys([*names, "b/b_boxes.txt"], JPEG))
    theirs = datasets.ImageFolder(split)
    expected = [f"{os.path.relpath(path, split)}\t{theirs.classes[label]}" for path, label in theirs.samples]
    assert probe("list", split).stdout.splitlines() == expected


@pytest.mark.parametrize("name", GOOD)
def test_a_file_that_is_cut_short_is_named(tmp_path, name):
    message = refusal(split_of(tmp_path, {f"a/{name}": GOOD[name][: len(GOOD[name]) * 2 // 3]}))
    assert f"a/{name} is cut short" in message or f"a/{name} cannot be decoded" in message


def overwritten(content, at, replacement):
    return content[:at] + replacement + content[at + len(replacement) :]


HUGE = "has 16000 x 16000 pixels, past the limit of 100 million"
BAD = {
    "empty": (b"", "is empty"),
    "web page": (b"<html>404</html>", "is not a JPEG"),
    "zeroed tail": (JPEG[:900].ljust(len(JPEG), b"\0"), "is cut short"),
    "lost middle": (JPEG[:900] + JPEG[1300:], "is damaged"),
    "no frame": (b"\xff\xd8\xff\xd9", "has a damaged header"),
    "wrong checksum": (overwritten(PNG, 100, bytes(8)), "cannot be decoded"),
    "huge jpeg": (overwritten(JPEG, JPEG.index(b"\xff\xc0") + 5, struct.pack(">HH", 16000, 16000)), HUGE),
    "huge png": (overwritten(PNG, 16, struct.pack(">II", 16000, 16000)), HUGE),
    "huge bmp": (overwritten(GOOD["plain.bmp"], 18, struct.pack("<ii", 16000, -16000)), HUGE),
    "huge pnm": (b"P6 16000 16000 255\n", HUGE),
    "huge tiff": (GOOD["plain.tif"].replace(struct.pack("<II", 1, SIDE), struct.pack("<II", 1, 16000)), HUGE),
    "huge webp": (overwritten(GOOD["lossy.webp"], 26, struct.pack("<HH", 16000, 16000)), HUGE),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_image_is_named_with_its_fault_and_the_fix(tmp_path, case):
    content, fault = BAD[case]
    message = refusal(split_of(tmp_path, {"a/good.JPEG": JPEG, "b/bad.JPEG": content}))
    assert f"b/bad.JPEG {fault}" in message
    assert "--skip-bad-images" in message


def test_a_pipe_or_a_vast_file_is_not_read(tmp_path):
    split = split_of(tmp_path, {"a/vast.jpg": JPEG})
    os.truncate(split / "a/vast.jpg", 1 << 36)
    assert "vast.jpg is past the limit of 512 MiB" in refusal(split)
    os.mkfifo(split / "a/pipe.jpg")
    assert "pipe.jpg is not a file" in refusal(split)
