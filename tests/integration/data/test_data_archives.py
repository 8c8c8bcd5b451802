"""`trainer pack` reads data sets as they are distributed, and refuses archives that lie."""

import gzip
import io
import os
import random
import shlex
import shutil
import struct
import tarfile
import zipfile

import pytest
from data_probe import probe
from harness import ROOT, TINY, TRAINER, record, run, splits, trainer
from jobs import needs

TRAIN = [*TINY, "--epochs", 1, "--save-weights", "w.st"]

# Each row has the commands that make a source from set/ and sorted/, then pack's arguments for each split.
FORMS = {
    "zip": ("zip -qr set.zip set", "set.zip --split train", "set.zip --split val"),
    "tar.gz": ("tar czf set.tgz ./set", "set.tgz --split train", "set.tgz --split validation"),
    "a tar each": ("tar cf a.tar -C set train; tar cJf b -C set/val .", "a.tar", "b"),
    "joined and padded": (
        """for n in 01 23; do (cd set/train; tar cz *[$n]) >>a.tgz; done; head -c 999 /dev/zero >>a.tgz
        tar cf b.tar -b 2048 -C set val""",
        "a.tgz",
        "b.tar",
    ),
    "named tars": (
        "mkdir d; tar cf d/train.tar -C set/train .; tar cf d/val.tar -C sorted/val .",
        "d --split train",
        "d --split val",
    ),
    "zips in a zip": (
        "(cd set; zip -qr ../train.zip train; zip -qr ../val.zip val); zip -q all.zip train.zip val.zip",
        "all.zip --split train",
        "all.zip --split val",
    ),
    "parts": (
        "mkdir d; for n in 01 23; do (cd set/train; tar cf ../../d/part$n.tar *[$n]); done",
        "d",
        "set --split val",
    ),
    "ILSVRC": (
        """mkdir d; for c in set/train/*; do tar cf d/${c##*/}.tar -C $c/images .; done
        tar cf img_train.tar -C d .; tar cf img_val.tar -C set/val/images .
        awk '{ print $1, substr($2, 2) + 0 }' set/val/val_annotations.txt >val.txt""",
        "img_train.tar",
        "img_val.tar --labels val.txt",
    ),
    "class tars": ("mkdir d; for c in set/train/*; do tar cf d/${c##*/}.tar -C $c .; done", "d/", "set/val"),
    "flat parts": (
        "mkdir d; cd set/val/images; tar cf ../../../d/a.tar val_1*; tar cf ../../../d/b.tar val_[^1]*",
        "set/train",
        "d --labels set/val/val_annotations.txt",
    ),
    "Kaggle": (
        """B=ILSVRC/Data/CLS-LOC; A=ILSVRC/Annotations/CLS-LOC/val; mkdir -p $B $A; touch $A/0.xml
        cp -r set/train $B; cp -r set/val/images $B/val; cp -r set/val/images $B/test
        echo ImageId,PredictionString >LOC_val_solution.csv
        sed -E 's/.JPEG\\t/,/; s/\\t/ /g' set/val/val_annotations.txt >>LOC_val_solution.csv
        zip -qr kaggle.zip ILSVRC LOC_val_solution.csv""",
        "kaggle.zip --split train",
        "kaggle.zip --split val",
    ),
}


def outcome(folder, flags):
    trainer([*TRAIN, *flags], folder)
    (epoch,) = record(folder)["epochs"]
    # Validation images may come in another order, which rounds the sum of their losses differently.
    tensors = (folder / "w.st").read_bytes()
    tensors = tensors[8 + int.from_bytes(tensors[:8], "little") :]
    return tensors, epoch["val_top1"], epoch["val_images"], pytest.approx(epoch["val_loss"], rel=1e-6)


@pytest.fixture(scope="module")
def from_folders(demo_data, tmp_path_factory):
    weights, top1, images, loss = outcome(tmp_path_factory.mktemp("folders"), splits(demo_data))
    return weights, top1, images, loss.expected


@pytest.fixture(scope="module")
def in_class_folders(demo_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sorted")
    (folder / "train").symlink_to(demo_data / "train")
    for line in (demo_data / "val/val_annotations.txt").read_text().splitlines():
        name, label = line.split()[:2]
        (folder / "val" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(demo_data / "val/images" / name, folder / "val" / label)
    return folder


def outcome_of_packs(folder, training, validation):
    for arguments, pack in ((training, "train.pack"), (validation, "val.pack")):
        source, *flags = arguments
        assert "warning" not in trainer(["pack", source, pack, *flags], folder).err
    return outcome(folder, ["--train-dir", "train.pack", "--val-dir", "val.pack"])


@pytest.mark.parametrize("form", FORMS)
def test_an_archive_trains_and_scores_as_its_folders_do(
    demo_data, in_class_folders, from_folders, tmp_path, form
):
    commands, training, validation = FORMS[form]
    shutil.copytree(demo_data, tmp_path / "set")
    (tmp_path / "sorted").symlink_to(in_class_folders)
    run(["bash", "-ec", commands], tmp_path)
    assert outcome_of_packs(tmp_path, training.split(), validation.split()) == from_folders


@pytest.fixture(scope="module")
def published(in_class_folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    python = needs(ROOT / ".deps/envs/datasets/bin/python")
    run([python, ROOT / "tests/integration/helpers/write_data_sets.py", in_class_folders], folder)
    return folder


@pytest.mark.parametrize(
    ("training", "validation"),
    [
        ("shards --split train", "shards --split val"),
        ("hub --split train", "hub/data --split val"),
        ("hub/data --split train", "two.parquet --label-column label"),
        ("hub/data --split train", "plain.parquet"),
    ],
)
def test_shards_and_parquet_train_and_score_as_folders_do(
    published, from_folders, tmp_path, training, validation
):
    sources = [[published / words[0], *words[1:]] for words in (training.split(), validation.split())]
    assert outcome_of_packs(tmp_path, *sources) == from_folders


def test_only_parquet_loads_arrow(tmp_path):
    assert "arrow" not in run(["ldd", TRAINER], tmp_path).out


def test_an_install_without_arrow_says_how_to_read_parquet(prefix, published, tmp_path):
    (error,) = run([prefix / "bin/trainer", "pack", published / "plain.parquet", "p"], tmp_path, 2).errors
    assert "scripts/install.sh --parquet" in error


def refusal(folder, *arguments):
    """Packs under a cap on memory, and checks that the refusal leaves nothing behind."""
    command = ["prlimit", f"--data={150 << 20}", TRAINER, "pack", arguments[0], "out/p", *arguments[1:]]
    (error,) = run(command, folder, 2, {"OMP_NUM_THREADS": 1}, timeout=60).errors
    assert not list(folder.glob("out/*"))
    return error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("shards", "several splits (train, val)"),
        ("hub", "several splits (test, train, val)"),
        ("hub --split dev", "no split called dev; choose one of test, train, val"),
        ("hub --split test", "its row 0 has no class"),
        ("plain.parquet --split train", "no file that is named after the split train"),
        ("plain.parquet --labels x", "have their own labels"),
        ("two.parquet", "columns label, class; choose one with --label-column"),
        ("two.parquet --label-column genus", "no column genus"),
        ("text.parquet", "no column of images"),
        ("bomb.parquet", "far more than the file could hold"),
    ],
)
def test_shards_and_parquet_that_would_mislead_are_refused(published, arguments, words):
    assert words in refusal(published, *arguments.split())


def test_mutants_of_parquet_are_packed_or_refused(published, tmp_path):
    """TRAINER_TEST_MUTANTS asks for a longer run."""
    whole = (published / "hub/data/validation-00000-of-00002.parquet").read_bytes()
    footer = int.from_bytes(whole[-8:-4], "little")
    draw, codes = random.Random(0), set()
    for _ in range(int(os.environ.get("TRAINER_TEST_MUTANTS", 20))):
        mutant = bytearray(whole)
        for _ in range(draw.randint(1, 3)):
            mutant[
                draw.choice([draw.randrange(4, 40), -draw.randrange(footer), draw.randrange(len(whole))])
            ] = draw.randrange(256)
        (tmp_path / "mutant.parquet").write_bytes(mutant)
        command = ["prlimit", f"--data={300 << 20}", TRAINER, "pack", "mutant.parquet", "p"]
        codes.add(run(command, tmp_path, None, {"OMP_NUM_THREADS": 1}, timeout=60).code)
    assert codes == {0, 2}


def tar_of(*entries):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return file.getvalue()


def zip_of(*entries):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return file.getvalue()


def tar_that_claims(size):
    info = tarfile.TarInfo("a/1.jpg")
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT) + bytes(2048)


def zip_that_claims(size, real=4321):
    return zip_of(("a/1.jpg", bytes(real)), ("b/2.jpg", b"x")).replace(
        struct.pack("<I", real), struct.pack("<I", size)
    )


def nested(depth):
    return tar_of(("a/1.jpg", b"x") if depth == 0 else ("inner.tar", nested(depth - 1)))


def with_wrong_checksum(tar):
    packed = bytearray(gzip.compress(tar))
    packed[-8] ^= 1
    return bytes(packed)


TWO = [("a/1.jpg", b"x"), ("b/2.jpg", b"x")]
BAD = {
    "parent": (lambda: tar_of(*TWO, ("a/../../1.jpg", b"x")), 'names a path outside itself, "a/../../1.jpg"'),
    "absolute": (lambda: zip_of(*TWO, ("/etc/1.jpg", b"x")), "names a path outside itself"),
    "backslashes": (lambda: zip_of(*TWO, ("..\\1.jpg", b"x")), "names a path outside itself"),
    "link outside": (lambda: tar_of(*TWO, ("a/3.jpg", "/etc/passwd")), "names a path outside itself"),
    "linked class": (lambda: tar_of(*TWO, ("c", "a")), "is a link, but not to an image"),
    "deep folders": (lambda: tar_of(("a/" * 100 + "1.jpg", b"x")), "nests its folders too deeply"),
    "long path": (lambda: tar_of(("a/" * 100_000 + "1.jpg", b"x")), "has a path of"),
    "deep archives": (lambda: nested(50), "nests archives too deeply"),
    "vast claim": (lambda: tar_that_claims(1 << 50), "far more than images of its size could"),
    "large claim": (lambda: tar_that_claims(30 << 20), "cut short"),
    "zip's vast claim": (lambda: zip_that_claims(0xF0000000), "far more than images of its size could"),
    "zip's large claim": (lambda: zip_that_claims(30 << 20), "size"),
    "zip's small claim": (lambda: zip_that_claims(10, 200 << 20), "size"),
    "bomb": (lambda: zip_of(("a/1.jpg", bytes(200 << 20))), "far more than images of its size could"),
    "tar cut between entries": (lambda: tar_of(*TWO)[:1024], "is cut short"),
    "inner tar cut short": (lambda: tar_of(("a.tar", tar_of(*TWO)[:1024])), "a.tar in bad is cut short"),
    "tail of zeros": (lambda: tar_of(*TWO)[:1024].ljust(20480, b"\0"), "ends in 19456 bytes of zeros"),
    "hole of zeros": (lambda: tar_of(TWO[0]) + bytes(1 << 16) + tar_of(TWO[1]), "a stretch of zeros"),
    "only zeros": (lambda: tar_of(*TWO, ("c.tar", bytes(10240))), "c.tar in bad holds nothing but zeros"),
    "gzip's checksum": (lambda: with_wrong_checksum(tar_of(*TWO)), "incorrect data check"),
    "inner checksum": (lambda: tar_of(("a.tgz", with_wrong_checksum(tar_of(*TWO)))), "incorrect data check"),
    "gzip cut short": (lambda: gzip.compress(tar_of(*TWO))[:-4], "cut short"),
    "shards as classes": (
        lambda: tar_of(*((f"s{n}.tar", tar_of(("1.jpg", b"x"))) for n in (0, 1))),
        "like a shard",
    ),
    "samples as a class": (
        lambda: tar_of(("a.tar", tar_of(("1.jpg", b"x"), ("1.json", b"{}")))),
        "like a shard",
    ),
    "shard missing": (
        lambda: tar_of(("s0.tar", tar_of(TWO[0])), ("s2.tar", tar_of(TWO[1]))),
        "such as number 1",
    ),
    "sample twice": (lambda: tar_of(("1.jpg", b"x"), ("1.cls", b"0"), ("1.jpg", b"y")), "is there twice"),
    "sample unread": (
        lambda: tar_of(("1.jpg", b"x"), ("1.cls", b"0"), ("2.cls", b"0")),
        "1 label(s) have no image",
    ),
    "sample unlabelled": (lambda: tar_of(("1.jpg", b"x"), ("1.cls", b"nan")), "has no class"),
    "zip cut short": (lambda: zip_of(*TWO)[:-30], "cut short"),
    "name twice": (lambda: tar_of(*TWO, TWO[0]), "bad/a/1.jpg is there twice"),
    "label missing": (
        lambda: tar_of(("1.jpg", b"x"), ("1.cls", b"0"), ("2.jpg", b"x")),
        "2.jpg needs one label",
    ),
    "two splits": (
        lambda: zip_of(("d/Train/a/1.jpg", b"x"), ("d/Test/a/2.jpg", b"x")),
        "(Test, Train); choose one",
    ),
    "two splits among others": (
        lambda: tar_of(
            *(
                (f"{name}.tar", tar_of(*TWO) if name[0] == "t" else tar_of(("README", b"x")))
                for name in ("train", "test", "a", "b")
            )
        ),
        "several splits (test, train)",
    ),
    "no labels": (lambda: tar_of(("val/1.jpg", b"x")), "have no classes"),
    "bad image": (lambda: tar_of(*TWO), "bad/a/1.jpg is not a JPEG"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_refused(tmp_path, case):
    make, words = BAD[case]
    (tmp_path / "bad").write_bytes(make())
    assert words in refusal(tmp_path, "bad")


def test_names_links_and_clutter_are_as_in_the_folder(demo_data, tmp_path):
    image = demo_data / "val/images/val_0.JPEG"
    for name in (
        "café/1.jpg",
        "caf\udce9/1.jpg",
        "a b/2.jpg",
        "a/x/3.jpg",
        "a/._3.jpg",
        "__MACOSX/a/4.jpg",
        "a/5.heic",
    ):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, tmp_path / "set" / name)
    (tmp_path / "set/a/hard.jpg").hardlink_to(tmp_path / "set/a b/2.jpg")
    (tmp_path / "set/a/soft.jpg").symlink_to("x/3.jpg")
    run(["bash", "-ec", "zip -qr set.zip set; tar cf set.tar set; tar --posix -cjf set.tbz2 set"], tmp_path)
    (tmp_path / "set/a/5.heic").unlink()
    for archive in ("set.zip", "set.tar", "set.tbz2"):
        result = trainer(["pack", archive, "p", "--skip-bad-images"], tmp_path, env={"LC_ALL": "C"})
        assert "1 file(s) look like images" in result.err
        assert probe("list", tmp_path / "p").stdout == probe("list", tmp_path / "set").stdout != ""


def test_training_on_an_archive_gives_the_command_that_packs_it(demo_data, tmp_path):
    (tmp_path / "tars").mkdir()
    for archive in ("it's.tar", "tars/all.tar"):
        run(["tar", "cf", archive, "-C", demo_data, "train"], tmp_path)
    for source in ("it's.tar", "tars"):
        (error,) = trainer([*TINY, "--train-dir", source], tmp_path, expect=2).errors
        assert "Packed 128 images" in trainer(shlex.split(error.split(": trainer ")[-1]), tmp_path).out


def test_a_class_without_images_is_packed_only_on_request(demo_data, tmp_path):
    (tmp_path / "empty").mkdir()
    run(["tar", "cf", "set.tar", "empty", "-C", demo_data / "train", "."], tmp_path)
    assert "have no images, such as empty" in refusal(tmp_path, "set.tar")
    trainer(["pack", "set.tar", "p", "--skip-bad-images"], tmp_path)
    assert "such as empty, have no images" in trainer([*TINY, "--train-dir", "p", "--dry-run"], tmp_path).err


def test_class_tars_may_sound_like_splits_and_a_class_beside_them_is_missed(demo_data, tmp_path):
    image = (demo_data / "val/images/val_0.JPEG").read_bytes()
    (tmp_path / "set/unpacked").mkdir(parents=True)
    (tmp_path / "set/unpacked/1.jpg").write_bytes(image)
    for name, path in {
        "bullet_train": "bullet_train/1.jpg",
        "bus": "1.jpg",
        "car": "1.jpg",
        "test_tube": "1.jpg",
    }.items():
        (tmp_path / f"set/{name}.tar").write_bytes(tar_of((path, image)))
    assert "1 file(s) such as set/unpacked/1.jpg" in refusal(tmp_path, "set")
    result = trainer(["pack", "set", "p", "--skip-bad-images"], tmp_path)
    assert "each: bullet_train, bus, car, test_tube" in result.out


def test_a_pack_of_format_2_still_trains(tmp_path):
    """The fixture's images lie in another order than its index has. It is never to be made anew."""
    pack = ROOT / "tests/fixtures/format-2.pack"
    assert pack.read_bytes()[8] == 2
    trainer([*TRAIN, "--train-dir", pack, "--batch-size", 4], tmp_path)
    assert record(tmp_path)["data"] == {"train_images": 4, "val_images": 0, "classes": 2, "skipped_images": 0}
