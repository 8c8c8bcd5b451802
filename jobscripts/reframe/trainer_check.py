# mypy: allow-subclassing-any, allow-untyped-decorators
"""ResNet50 training as a ReFrame test. docs/checks.md says how to add it to a site's suite."""

import shlex

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import performance_function, run_before, sanity_function, variable


@rfm.simple_test
class TrainerResNet50(rfm.RunOnlyRegressionTest):
    descr = "Data-parallel ResNet50 training"
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    tags = {"trainer", "benchmark"}
    sourcesdir = None
    modules = ["trainer"]
    executable = "trainer"
    num_tasks = 4
    num_tasks_per_node = 4
    num_cpus_per_task = 5
    time_limit = "1h"

    #: The test trains on this folder's train/. If it is empty, the test times random data.
    data_dir = variable(str, value="")
    epochs = variable(int, value=5)
    batch_size = variable(int, value=256)
    #: These flags go to the trainer last, so they override the variables above.
    flags = variable(str, value="")
    #: This is the value for sbatch --mem, where 0 asks for all of a node's memory.
    memory = variable(str, value="0")

    @run_before("run")
    def set_command(self) -> None:
        if self.data_dir:
            train_dir = shlex.quote(f"{self.data_dir}/train")
            work = ["train", "--train-dir", train_dir, "--epochs", str(self.epochs), "--warmup-epochs", "0"]
        else:
            work = ["bench"]
        backend = ["--backend", "cuda" if self.num_gpus_per_node else "cpu"]
        self.executable_opts = [*work, *backend, "--batch-size", str(self.batch_size), self.flags]
        self.keep_files = ["results"]

    @run_before("run")
    def set_slurm_options(self) -> None:
        if self.job.scheduler.registered_name in ("slurm", "squeue"):
            self.job.options += [f"--mem={self.memory}"]
            if self.num_gpus_per_node:
                self.job.options += [f"--gres=gpu:{self.num_gpus_per_node}"]
        if self.job.launcher.registered_name == "srun":
            self.job.launcher.options += [f"--cpus-per-task={self.num_cpus_per_task}", "--kill-on-bad-exit"]

    @sanity_function
    def all_ranks_trained_together(self) -> object:
        ranks = sn.extractsingle(r"^Total img/sec on (\d+) [CG]PU", self.stdout, 1, int)
        return sn.all([sn.assert_eq(self.job.exitcode or 0, 0), sn.assert_eq(ranks, self.num_tasks)])

    @performance_function("img/s")
    def throughput(self) -> object:
        return sn.extractsingle(r"^Total img/sec on .*: (\S+)", self.stdout, 1, float)

    @run_before("performance")
    def add_epoch_time(self) -> None:
        if self.data_dir:
            seconds = sn.extractsingle(r"^Epoch_time:\s+(\S+)", self.stdout, 1, float)
            self.perf_variables["epoch_time"] = sn.make_performance_function(seconds, "s")
