"""Builds each package of the last commit, installs it outside the checkout, and trains on two nodes with it.

They take minutes each, so only `./test.sh -m packages` runs them.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, record, run, wait_until
from jobs import SMALL, Job, lmod, needs, quoted, small_job, version

pytestmark = pytest.mark.packages

ENVIRONMENTS = ROOT / ".deps" / "envs"
TOOLCHAIN = ("GCCcore", "GCC", "OpenMPI", "FlexiBLAS", "FFTW", "FFTW.MPI", "ScaLAPACK")
EASYCONFIGS = ROOT / "packaging/easybuild"
BUILD_SECONDS = 7200
SBATCH = ["sbatch", "--parsable", "--nodes=2"]


def install_tools(function, *arguments):
    """Calls a function of scripts/deps.sh."""
    script = ["bash", "-euc", 'source "$0" && "$@"', ROOT / "scripts/deps.sh"]
    run([*script, function, *arguments], ROOT, timeout=BUILD_SECONDS)


@pytest.fixture(scope="module")
def tools():
    install_tools("install_packages", ENVIRONMENTS / "packaging", "apptainer", "rattler-build")
    # Each container gets a user namespace, as it does for a user who is not root.
    return {"PATH": f"{os.environ['PATH']}:{ENVIRONMENTS / 'packaging/bin'}", "APPTAINER_USERNS": 1}


def clone(folder):
    """Returns a new clone, with the archive of the sources that the manual has users make in it."""
    run(["git", "clone", "--quiet", ROOT.as_uri(), "clone"], folder)
    name = f"trainer-{version()}"
    run(["git", "archive", f"--prefix={name}/", "-o", f"{name}.tar.gz", "HEAD"], folder / "clone")
    return folder / "clone"


def require_two_nodes(folder):
    result = record(folder)
    commit = run(["git", "rev-parse", "HEAD"], ROOT).out[:12]
    assert result["status"] == "completed"
    assert (result["provenance"]["version"], result["provenance"]["commit"]) == (version(), commit)
    assert (result["layout"]["nodes"], result["layout"]["ranks"]) == (2, 4)
    return result


def train_on_two_nodes(set_up, data, folder):
    """`set_up` is the line of bash with which a user gets the install."""
    submit = f'{quoted(*SBATCH)} "$TRAINER_JOBSCRIPTS/generic_cpu.sh" {quoted(*SMALL)}'
    Job(["bash", "-c", f"{set_up} && man -w trainer >&2 && {submit}"], folder, small_job(data)).complete()
    return require_two_nodes(folder)


def test_an_install_from_a_git_url(cluster, demo_data, tmp_path):
    checkout = clone(tmp_path)
    install = ["scripts/install.sh", "--prefix", tmp_path / "prefix"]
    run(install, checkout, env={"MPICXX": needs("/usr/bin/mpicxx.openmpi")}, timeout=BUILD_SECONDS)
    shutil.rmtree(checkout)
    load = f"{lmod()}; module use {quoted(tmp_path / 'prefix/share/modulefiles')}; module load trainer"
    train_on_two_nodes(load, demo_data, tmp_path / "job")


def test_the_conda_package(cluster, tools, demo_data, tmp_path):
    checkout = clone(tmp_path)
    channel, environment = tmp_path / "channel", tmp_path / "environment"
    build = ["rattler-build", "build", "--recipe", "packaging/conda", "--output-dir", channel]
    run(build, checkout, env=tools, timeout=BUILD_SECONDS)
    shutil.rmtree(checkout)
    shutil.rmtree(channel / "bld")
    channels = ["--override-channels", "-c", channel, "-c", "conda-forge"]
    run(
        ["micromamba", "create", "-y", "-p", environment, *channels, "trainer"],
        tmp_path,
        timeout=BUILD_SECONDS,
    )
    assert not list(environment.glob("bin/*g++")), "users need no compiler"
    activate = f'eval "$(micromamba shell hook -s bash)"; micromamba activate {quoted(environment)}'
    train_on_two_nodes(activate, demo_data, tmp_path / "job")


def easybuild(arguments, folder):
    install_tools("install_with_pip", "easybuild", "easybuild==5.*")
    settings = {
        "PATH": f"{ENVIRONMENTS / 'easybuild/bin'}:{os.environ['PATH']}",
        "EASYBUILD_PREFIX": folder / "easybuild",
        "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": 1,
    }
    command = ["bash", "-c", f'{lmod()}; module use {quoted(folder / "modules")}; eb "$@"', "eb", *arguments]
    return run(command, folder, env=settings, timeout=BUILD_SECONDS).out


def modules_needed(easyconfig, folder):
    """Fails unless EasyBuild has a recipe for each of the dependencies, and for each of theirs."""
    listing = easybuild([easyconfig, "--dry-run", f"--robot={EASYCONFIGS}"], folder)
    return [line.split("(module: ")[1].rstrip(")") for line in listing.splitlines() if "(module: " in line]


def write_stand_in_modules(names, libraries, folder):
    toolchain = [name for name in names if name.split("/")[0] in TOOLCHAIN]
    for name in names:
        software, release = name.split("/")
        variable = software.upper().replace("-", "MIN").replace(".", "")
        lines = ["#%Module", f"setenv EBROOT{variable} {libraries}"]
        lines.append(f"setenv EBVERSION{variable} {release.split('-')[0]}")
        if software == "GCCcore":
            lines += [f"prepend-path PATH {libraries}/bin", f"prepend-path LIBRARY_PATH {libraries}/lib"]
            lines.append(f"prepend-path CMAKE_PREFIX_PATH {libraries}")
        if software == "FlexiBLAS":  # EasyBuild asks it which BLAS libraries a program must not link.
            lines.append(f"prepend-path PATH {folder.with_name('bin')}")
            folder.with_name("bin").mkdir()
            (folder.with_name("bin") / "flexiblas").symlink_to(shutil.which("true"))
        if software == "foss":
            lines += [f"module load {part}" for part in toolchain]
        (folder / software).mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines) + "\n")


def test_the_easyconfig(cluster, demo_data, tmp_path):
    checkout = clone(tmp_path)
    easyconfig = EASYCONFIGS / f"trainer-{version()}-foss-2024a.eb"
    *dependencies, module = modules_needed(easyconfig, tmp_path)
    libraries = ENVIRONMENTS / "easybuild-modules"
    install_tools("install_environment", libraries, ROOT / "tests/easybuild-modules.yml")
    write_stand_in_modules(dependencies, libraries, tmp_path / "modules")
    easybuild([easyconfig, f"--sourcepath={checkout}"], tmp_path)
    shutil.rmtree(checkout)
    modules = quoted(tmp_path / "modules", tmp_path / "easybuild/modules/all")
    train_on_two_nodes(f"{lmod()}; module use {modules}; module load {module}", demo_data, tmp_path / "job")


def test_the_easyconfig_for_gpus_has_all_its_dependencies(tmp_path):
    (easyconfig,) = EASYCONFIGS.glob("trainer-*-CUDA-*.eb")
    assert {"CUDA", "cuDNN", "NCCL"} <= {name.split("/")[0] for name in modules_needed(easyconfig, tmp_path)}


@pytest.fixture(scope="module")
def base_image():
    """Stands in for the definition's base, Debian 12 with micromamba, so that no registry is needed."""
    root = ROOT / "build" / "base-image"
    if not (root / "bin/micromamba").exists():
        shutil.rmtree(root, ignore_errors=True)
        run(
            [needs("/usr/sbin/debootstrap"), "--variant=minbase", "bookworm", root],
            ROOT,
            timeout=BUILD_SECONDS,
        )
        # An ordinary user can copy neither devices nor the files of other owners.
        run(["find", "dev", "-mindepth", 1, "-delete"], root)
        run(["chown", "-hR", "0:0", "."], root)
        certificates = Path("etc/ssl/certs/ca-certificates.crt")
        (root / certificates).parent.mkdir(parents=True)
        shutil.copy("/" / certificates, root / certificates)
        shutil.copy(shutil.which("micromamba"), root / "bin")
    return root


def build_image(base, tools, folder, *arguments):
    """Leaves trainer.sif in `folder`, and the jobscripts out of it."""
    checkout = clone(folder)
    settings = [f"--build-arg={setting}" for setting in ("bootstrap=localimage", f"base={base}", *arguments)]
    build = ["apptainer", "build", *settings, folder / "trainer.sif", "packaging/apptainer/trainer.def"]
    as_ordinary_user = ["unshare", "--map-user=1000", "--map-group=1000"]
    run([*as_ordinary_user, *build], checkout, env=tools, timeout=BUILD_SECONDS)
    shutil.rmtree(checkout)
    copy = ["cp", "-r", "/opt/trainer/share/trainer/jobscripts", "."]
    run(["apptainer", "exec", "trainer.sif", *copy], folder, env=tools)


@pytest.fixture
def public_folder():
    """Other users may not enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def test_the_container_trains_and_survives_a_requeue(cluster, tools, base_image, demo_data, public_folder):
    build_image(base_image, tools, public_folder)
    data = shutil.copytree(demo_data, public_folder / "data")
    settings = tools | small_job(data, TRAINER_IMAGE=public_folder / "trainer.sif", EPOCHS=30)
    command = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *SBATCH]
    command += [public_folder / "jobscripts/apptainer.sh", *SMALL, "--save-weights", "weights.safetensors"]

    def submit(name):
        folder = public_folder / name
        folder.mkdir()
        shutil.chown(folder, "nobody")
        return Job(command, folder, settings | {"HOME": folder})

    undisturbed = submit("undisturbed").complete()
    require_two_nodes(undisturbed.folder)

    with submit("requeued") as job:
        wait_until(lambda: "Epoch 1/" in job.log, timeout=600)
        run(["scancel", "--signal=USR1", job.id], job.folder)
        ended = job.wait()
    assert (ended["JobState"], ended["Restarts"]) == ("COMPLETED", "1"), job.log
    assert len({(each.folder / "weights.safetensors").read_bytes() for each in (undisturbed, job)}) == 1


def test_the_container_for_gpus_loads_its_back_end(tools, base_image, tmp_path):
    build_image(base_image, tools, tmp_path, "cuda=12.8")
    doctor = run(["apptainer", "run", "trainer.sif", "doctor"], tmp_path, env=tools)
    assert "CUDA 12.8" in doctor.out
    plugin = run(
        ["apptainer", "exec", "trainer.sif", "ldd", "/opt/trainer/lib/libtrainer_cuda.so"],
        tmp_path,
        env=tools,
    )
    assert "libcudnn" in plugin.out and "not found" not in plugin.out
