"""What is at a checkpoint's path, what may be deleted there, and resuming in another shape."""

import shutil

import numpy as np
import pytest
import torch
from harness import ROOT, TRAINER, record, run
from safetensors.numpy import load_file
from survival import EVERY_STEP, ONE_STEP, flags, newest_state, results, snapshot, state, train


@pytest.fixture(scope="module")
def finished(demo_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(demo_data, folder, "--epochs", 3)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    """With the checkpoints of a run of 3 epochs."""
    for path in finished.glob("checkpoint-*"):
        shutil.copy(path, tmp_path)
    return tmp_path


def checkpoint(folder, name):
    return folder / f"checkpoint-{name}.safetensors"


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[:-1],
    "zeroed": lambda content: bytes(len(content)),
    "length": lambda content: flip(content, 5),
    "tensor": lambda content: flip(content, len(content) // 2),
    "tensor's name": lambda content: flip(content, content.index(b"fc.bias")),
    "model's name": lambda content: flip(content, content.index(b"tiny")),
    "version": lambda content: content.replace(b'_version":"1"', b'_version":"3"'),
    "state": lambda content: content.replace(b'steps\\":48', b'steps\\":49'),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(demo_data, finished, folder, kind):
    newest = checkpoint(folder, 3)
    damaged = DAMAGE[kind](newest.read_bytes())
    newest.write_bytes(damaged)
    result = train(demo_data, folder, "--epochs", 3)
    assert "warning: skipping the damaged checkpoint ./checkpoint-3.safetensors" in result.err
    assert "Resuming from ./checkpoint-2.safetensors" in result.out
    assert results(folder) == results(finished)
    assert (folder / "checkpoint-3.safetensors.damaged").read_bytes() == damaged


def assert_refused(data, folder, message, *more, ranks=1):
    before = snapshot(folder)
    (error,) = train(data, folder, "--epochs", 4, *more, ranks=ranks, expect=2).errors
    assert message in error
    assert snapshot(folder) == before


def test_with_no_whole_checkpoint_it_does_not_start_anew(demo_data, folder):
    for path in folder.glob("checkpoint-*"):
        path.write_bytes(DAMAGE["tensor"](path.read_bytes()))
    assert_refused(demo_data, folder, "no whole checkpoint")


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", [3, 4, "midway-b"])
def test_a_pickle_that_is_not_the_scripts_is_refused(demo_data, folder, name, zipped):
    torch.save({"model": torch.zeros(3)}, checkpoint(folder, name), _use_new_zipfile_serialization=zipped)
    subject = " is" if name == "midway-b" else ": it is"
    assert_refused(demo_data, folder, f"checkpoint-{name}.safetensors{subject} a PyTorch pickle")


def test_plain_weights_are_refused(demo_data, finished, folder):
    shutil.copy(finished / "weights.safetensors", checkpoint(folder, 4))
    assert_refused(demo_data, folder, "checkpoint-4.safetensors is not a checkpoint")


def test_another_model_is_refused(demo_data, folder):
    assert_refused(
        demo_data, folder, "of tiny with 4 classes, not of resnet50", "--model", "resnet50", ranks=2
    )
    assert_refused(demo_data, folder, "not of tiny with 5", "--num-classes", 5)


def test_another_list_of_classes_is_refused(demo_data, folder):
    other = shutil.copytree(demo_data / "train", folder / "other")
    min(other.iterdir()).rename(other / "zebra")
    assert_refused(demo_data, folder, "another list of classes", "--train-dir", other, "--val-dir", "")


def test_a_finished_run_says_so(demo_data, finished, folder):
    before = snapshot(folder)
    assert train(demo_data, folder, "--epochs", 3, ranks=2).out.count("already finished") == 1
    assert snapshot(folder) == before
    assert results(folder) == results(finished)


def test_fine_tuning_resumes_without_a_warning(demo_data, finished, tmp_path):
    tune = ["--epochs", 1, "--init-weights", finished / "weights.safetensors"]
    for _ in range(2):
        train(demo_data, tmp_path, *tune, *ONE_STEP, expect=75)
    result = train(demo_data, tmp_path, *tune)
    assert "Resuming from" in result.out and "warning" not in result.err


def test_fewer_epochs_do_not_overwrite_a_run_that_is_past_them(demo_data, folder):
    train(demo_data, folder, "--epochs", 5, *ONE_STEP, expect=75)
    checkpoint(folder, 2).unlink()
    assert_refused(demo_data, folder, "already past --epochs 2", "--epochs", 2)


def test_keep_checkpoints_deletes_only_the_runs_own(demo_data, folder):
    train(demo_data, folder / "other", "--epochs", 1, "--seed", 1)
    shutil.copy(checkpoint(folder / "other", 1), folder)
    shutil.copy(checkpoint(folder, 2), checkpoint(folder, "best"))
    (folder / ".checkpoint-4.safetensors.partial-host-1").touch()
    train(demo_data, folder, "--epochs", 6, "--keep-checkpoints", 2, *EVERY_STEP)
    assert set(snapshot(folder)) == {checkpoint(folder, name).name for name in (1, "best", 5, 6)}


@pytest.mark.parametrize(
    "flag", ["--checkpoint-format", "--save-weights", "--results-dir", "--record", "--log-dir"]
)
def test_an_unwritable_place_is_found_before_training(demo_data, tmp_path, flag):
    (tmp_path / "file").touch()
    result = train(demo_data, tmp_path, flag, "file/{epoch}", expect=2)
    (error,) = result.errors
    assert "cannot write file/" in error
    assert flag in error
    assert "Epoch" not in result.out


@pytest.mark.parametrize("when", [[], EVERY_STEP, ONE_STEP])
def test_a_failed_write_leaves_the_earlier_checkpoints_whole(demo_data, folder, when):
    before = snapshot(folder)
    limit = f"--fsize={checkpoint(folder, 3).stat().st_size // 2}"
    (error,) = run(["prlimit", limit, TRAINER, *flags(demo_data, "--epochs", 5, *when)], folder, 1).errors
    assert "cannot write ./checkpoint-" in error
    assert "free some space" in error
    assert snapshot(folder) == before
    assert record(folder)["status"] == "failed"


@pytest.mark.parametrize(("before", "after"), [((2, 1), (1, 2)), ((1, 4), (2, 2))])
def test_ranks_that_divide_keep_the_batch_the_rate_and_the_order(demo_data, tmp_path, before, after):
    same = ["--epochs", 1, "--batches-per-allreduce", before[1]]
    train(demo_data, tmp_path, *same, *ONE_STEP, ranks=before[0], expect=75)
    result = train(demo_data, tmp_path, *same, ranks=after[0])
    assert f"each of these {after[0]} takes {after[1]} batch(es)" in result.out
    assert "global batch goes" not in result.err

    undisturbed = tmp_path / "undisturbed"
    train(demo_data, undisturbed, *same, ranks=before[0])
    for key in ("steps", "learning_rate"):
        assert newest_state(tmp_path)[key] == newest_state(undisturbed)[key]
    # Gradients are summed in another order, so the last bits differ.
    ours, theirs = (load_file(path / "weights.safetensors") for path in (tmp_path, undisturbed))
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4, rtol=1e-4, err_msg=name)


def test_adasum_keeps_its_rate_on_fewer_ranks(demo_data, tmp_path):
    same = ["--epochs", 1, "--warmup-epochs", 0, "--use-adasum"]
    train(demo_data, tmp_path, *same, *ONE_STEP, ranks=2, expect=75)
    assert "make the arithmetic depend, was 2, and is now 1" in train(demo_data, tmp_path, *same).out
    assert newest_state(tmp_path)["learning_rate"] == 0.0125


def test_a_global_batch_resumes_on_ranks_that_it_could_not_have_started_on(demo_data, tmp_path):
    same = ["--global-batch-size", 6, "--batches-per-allreduce", 2]
    train(demo_data, tmp_path, *same, *ONE_STEP, expect=75)
    assert "2 rank(s) x 1 batch(es) x 3" in train(demo_data, tmp_path, *same, "--dry-run", ranks=2).out


def test_ranks_that_do_not_divide_say_what_changes(demo_data, tmp_path):
    train(demo_data, tmp_path, "--epochs", 1, *ONE_STEP, ranks=2, expect=75)
    result = train(demo_data, tmp_path, "--epochs", 1, ranks=3)
    assert "global batch was 16, and is now 24" in result.out
    assert "peak rate was 0.025, and is now 0.0375" in result.out
    assert newest_state(tmp_path)["epochs"][0]["training"]["images"] == 16 + 4 * 24


def test_changed_flags_and_data_are_named(demo_data, folder):
    fewer = shutil.copytree(demo_data / "train", folder / "fewer")
    next(fewer.rglob("*.JPEG")).unlink()
    result = train(demo_data, folder, "--epochs", 4, "--base-lr", 0.5e-2, "--train-dir", fewer, expect=2)
    assert "--base-lr was 0.0125, and is now 0.005" in result.err
    assert "training set's fingerprint was" in result.err


def test_a_checkpoint_of_format_1_resumes(demo_data, tmp_path):
    """The fixture is from epoch 2, after step 1. It is never to be made anew."""
    fixture = ROOT / "tests" / "fixtures" / "checkpoint-format-1.safetensors"
    shutil.copy(fixture, checkpoint(tmp_path, "midway-a"))
    # At a rate of 0, the weights that are read come out again.
    result = train(demo_data, tmp_path, "--epochs", 2, "--base-lr", 0, "--allow-changes")
    assert "epoch 2, after step 1" in result.out

    old, new = state(fixture), newest_state(tmp_path)
    assert (new["run"], new["steps"]) == (old["run"], 32)
    assert new["epochs"][0].items() >= old["epochs"][0].items()
    assert [change["name"] for change in new["changes"]] == ["--base-lr"]
    assert new["epochs"][1]["training"]["images"] == 128
    saved = load_file(tmp_path / "weights.safetensors")
    for name, tensor in load_file(fixture).items():
        if name.endswith(("weight", "bias")) and not name.startswith("momentum."):
            np.testing.assert_array_equal(saved[name], tensor, err_msg=name)
