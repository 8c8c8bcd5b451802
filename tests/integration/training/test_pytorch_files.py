"""Weights and checkpoints as PyTorch, its training tools and the Horovod script save them."""

import argparse
import collections
import io
import json
import os
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import torch
from harness import ROOT, TRAINER, record, run, trainer
from huggingface_hub import hf_hub_download
from jobs import needs
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from survival import state, train

CPU = ["--no-cuda", "--threads", 1]


@pytest.fixture(scope="module")
def trained(demo_data, tmp_path_factory):
    """Returns a state_dict, and its loss on the validation images."""
    folder = tmp_path_factory.mktemp("trained")
    train(demo_data, folder, "--epochs", 1)
    return load_file(folder / "weights.safetensors"), record(folder)["epochs"][0]["val_loss"]


def evaluation(data, *more):
    return ["eval", *CPU, "--weights", "w", "--val-dir", data / "val", "--image-size", 32, *more]


def prefixed(prefix, tensors):
    return collections.OrderedDict((prefix + name, tensor) for name, tensor in tensors.items())


def zeros(tensors):
    return {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}


def as_views(tensors):
    """Puts all floats into one storage, and stores the filters as channels_last."""
    floats = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
    parts = torch.cat([tensor.flatten() for tensor in floats.values()]).split(
        [it.numel() for it in floats.values()]
    )
    views = {name: part.view_as(floats[name]) for name, part in zip(floats, parts, strict=True)}
    return {
        name: it.to(memory_format=torch.channels_last) if it.dim() == 4 else it for name, it in views.items()
    }


class RunsACommand:
    def __reduce__(self):
        return os.system, ("touch ran",)


def with_extras(tensors):
    extras = {
        "objects": [
            torch.nn.CrossEntropyLoss(torch.ones(4)),
            RunsACommand(),
            collections.deque([1]),
            frozenset("a"),
        ],
        "args": argparse.Namespace(lr=0.1),
        "best": np.float64(0.5),
        "steps": collections.Counter([30, 60]),
    }
    return {
        "model_ema": prefixed("module.", zeros(tensors)),
        "model": tensors,
        "seed": 2**70,
        "tags": {1},
    } | extras


SAVED = {
    "state_dict": (dict, {}),
    "before 1.6": (as_views, {"_use_new_zipfile_serialization": False}),
    "views": (as_views, {}),
    "protocol 5": (with_extras, {"pickle_protocol": 5}),
    "extras": (with_extras, {}),
    "long log": (lambda w: {"model": w, "log": {str(i): {"loss": i / 2} for i in range(200_000)}}, {}),
    "parameters in fp64": (lambda w: {name: torch.nn.Parameter(it.double()) for name, it in w.items()}, {}),
    "compiled and parallel": (lambda w: {"state_dict": prefixed("module._orig_mod.", w), "epoch": 3}, {}),
    "Lightning": (lambda w: {"state_dict": prefixed("model.", w) | {"criterion.weight": torch.ones(4)}}, {}),
    "dropout in the head": (lambda w: {name.replace("fc.", "fc.1."): it for name, it in w.items()}, {}),
}


@pytest.mark.parametrize("form", SAVED)
def test_what_torch_saves_scores_as_safetensors_do(demo_data, trained, tmp_path, form):
    (tensors, loss), (wrap, options) = trained, SAVED[form]
    torch.save(wrap(tensors), tmp_path / "w", **options)
    trainer(evaluation(demo_data), tmp_path)
    assert record(tmp_path)["evaluation"]["loss"] == loss and not (tmp_path / "ran").exists()


def as_sequential(tensors):
    numbers = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5}
    return {f"{numbers[name.split('.')[0]]}.{name.split('.', 1)[1]}": it for name, it in tensors.items()}


@pytest.mark.parametrize("rename", [dict, as_sequential])
def test_weights_without_a_head_get_one_and_tell_the_model(demo_data, tmp_path, rename):
    train(
        demo_data,
        tmp_path / "first",
        "--epochs",
        1,
        "--model",
        "tiny-basic",
        "--stem",
        "small",
        "--image-size",
        8,
    )
    given = {
        name: it
        for name, it in load_file(tmp_path / "first/weights.safetensors").items()
        if name[:3] != "fc."
    }
    save_file(prefixed("backbone.", rename(given) | {"projector.0.weight": torch.ones(2, 2)}), tmp_path / "w")
    tuning = [
        *CPU,
        "--train-dir",
        demo_data / "train",
        "--image-size",
        8,
        "--base-lr",
        0,
        "--init-weights",
        "w",
    ]
    assert "with a new head" in trainer([*tuning, "--epochs", 1], tmp_path, ranks=2).out
    assert "tiny-basic (small stem)" in trainer([*tuning, "--epochs", 2], tmp_path).out
    assert torch.equal(
        load_file(tmp_path / "checkpoint-2.safetensors")["conv1.weight"], given["conv1.weight"]
    )
    assert "train a head for it" in trainer(evaluation(demo_data), tmp_path, expect=2).errors[0]


def test_microsofts_resnet50_scores_as_timms(demo_data, tmp_path):
    """Both publish the same weights, under their own names."""
    losses = []
    (tmp_path / "classes").write_text("\n".join(f"n{number:08}" for number in range(1000)))
    for name in ("microsoft/resnet-50", "timm/resnet50.a1_in1k"):
        trainer(
            evaluation(
                demo_data,
                "--weights",
                hf_hub_download(name, "model.safetensors"),
                "--classes",
                tmp_path / "classes",
            ),
            tmp_path / name,
        )
        losses.append(record(tmp_path / name)["evaluation"]["loss"])
    assert losses[0] == losses[1]


def test_a_checkpoints_classes_and_preprocessing_are_followed(demo_data, trained, tmp_path):
    (tensors, loss), order = trained, [3, 0, 2, 1]
    shuffled = tensors | {name: tensors[name][order] for name in ("fc.weight", "fc.bias")}
    names = [f"n{number:08}" for number in order]
    settings = argparse.Namespace(class_names=names, mean=(0.5, 0.25, 0.5), img_size=48)
    torch.save({"model": shuffled, "args": settings, "scores": {"std": [0.1, 0.1, 0.1]}}, tmp_path / "w")
    trainer(["export", "w", "plain"], tmp_path)
    with safe_open(tmp_path / "plain", "pt") as file:
        card = file.metadata()
    assert json.loads(card["classes"]) == names and card["val_image_size"] == "48"
    assert (card["mean"], card["std"]) == ("[0.5, 0.25, 0.5]", "[0.229, 0.224, 0.225]")

    torch.save(
        {"model": shuffled, "class_to_idx": {name: names.index(name) for name in sorted(names)}},
        tmp_path / "w",
    )
    trainer(evaluation(demo_data), tmp_path)
    assert record(tmp_path)["evaluation"]["loss"] == pytest.approx(loss, rel=1e-5)

    torch.save({"model": shuffled, "classes": np.array(names)}, tmp_path / "w")
    assert "give --classes" in trainer(evaluation(demo_data), tmp_path, expect=2).errors[0]
    (tmp_path / "names.json").write_text(json.dumps(names))
    trainer(
        evaluation(demo_data, "--classes", tmp_path / "names.json", "--weights", tmp_path / "w"),
        tmp_path / "listed",
    )
    assert record(tmp_path / "listed")["evaluation"]["loss"] == pytest.approx(loss, rel=1e-5)


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def with_entry(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"w/{name}", content)
    return file.getvalue()


def damaged(content):
    return content[: len(content) // 2] + bytes(64) + content[len(content) // 2 + 64 :]


BAD = {
    "bare pickle": (lambda w: pickle.dumps(RunsACommand(), 4), "is not what torch.save writes"),
    "look-alike": (
        lambda w: saved({"state_dict": w, "arch": "resnetblur50"}),
        '"resnetblur50", which only resembles',
    ),
    "whole model": (lambda w: saved(torch.nn.Linear(2, 2)), "torch.save(model.state_dict(), FILE)"),
    "cut short": (lambda w: saved(w)[:-100], "cut short"),
    "old and cut short": (lambda w: saved(w, _use_new_zipfile_serialization=False)[:-4], "cut short"),
    "damaged": (lambda w: damaged(saved({"a": torch.ones(10_000)})), "damaged"),
    "bomb": (lambda w: with_entry("data/0", bytes(200 << 20)), "far more than its own size"),
    "vast view": (lambda w: saved({"a": torch.ones(1).expand(1 << 36)}), "far more than its own size"),
    "endless": (lambda w: b"\x80\x02" + b"]" * 5_000_000, "far more objects"),
    "tar": (lambda w: tarfile.TarInfo("storages").tobuf(), "as PyTorch wrote before 2017"),
    "two networks": (
        lambda w: saved({"student": w, "teacher": w}),
        "one with student.conv1.weight and one with teacher.",
    ),
    "a list": (lambda w: saved(list(w.values())), "it holds no named tensors"),
    "other names": (
        lambda w: saved({"features.0.weight": torch.ones(1)}),
        "others such as features.0.weight",
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_refused_within_little_memory(demo_data, trained, tmp_path, case):
    make, words = BAD[case]
    (tmp_path / "w").write_bytes(make(trained[0]))
    tuning = [
        *CPU,
        "--train-dir",
        demo_data / "train",
        "--model",
        "tiny",
        "--io-threads",
        0,
        "--init-weights",
        "w",
    ]
    for command in (evaluation(demo_data), tuning):
        (error,) = run(["prlimit", f"--data={200 << 20}", TRAINER, *command], tmp_path, 2).errors
        assert words in error
    assert os.listdir(tmp_path) == ["w"]


def test_a_run_continues_the_horovod_scripts_checkpoint(demo_data, tmp_path):
    for image in sorted((demo_data / "train").rglob("*_[0-3].JPEG")):
        (tmp_path / "train" / image.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, tmp_path / "train" / image.parts[-3])
    python = needs(ROOT / ".deps/envs/horovod/bin/python")
    run([python, ROOT / "tests/integration/helpers/horovod_script.py", "train"], tmp_path)
    before, expected = (torch.load(tmp_path / f"checkpoint-{epoch}.pth.tar")["model"] for epoch in (2, 3))
    (tmp_path / "checkpoint-3.pth.tar").unlink()
    theirs = {path: path.read_bytes() for path in tmp_path.glob("checkpoint-*")}

    flags = [*CPU, "--train-dir", "train", "--image-size", 64, "--augment", "none", "--batch-size", 16]
    assert "the Horovod script left ./checkpoint-2.pth.tar" in trainer(flags, tmp_path, expect=2).err
    flags += ["--checkpoint-format", "checkpoint-{epoch}.pth.tar", "--keep-checkpoints", 1]
    (error,) = trainer([*flags, "--momentum", 0.5, "--base-lr", 0.1], tmp_path, expect=2).errors
    assert "--momentum was 0.9" in error and "rate at the end of epoch 2 was 0.0125" in error
    assert "already finished its 2 epoch(s)" in trainer([*flags, "--epochs", 2], tmp_path).out

    result = trainer([*flags, "--epochs", 3, "--save-weights", "w"], tmp_path)
    assert "Resuming from checkpoint-2.pth.tar: epoch 3" in result.out and "Epoch 3/3" in result.out
    assert "checkpoint" not in result.err and "the script" not in result.err
    ours = load_file(tmp_path / "w")
    for name, tensor in expected.items():
        # Without the script's momentum, a step would be out by about its whole size.
        assert (ours[name] - tensor).double().norm() <= 0.01 * (tensor - before[name]).double().norm(), name

    assert "Resuming from checkpoint-3.pth.tar" in trainer([*flags, "--epochs", 4], tmp_path).out
    assert [epoch["epoch"] for epoch in state(tmp_path / "checkpoint-4.pth.tar")["epochs"]] == [3, 4]
    assert {path: path.read_bytes() for path in theirs} == theirs
