# shellcheck shell=bash disable=SC2034
# Any cluster. Every other site file starts from these values, so copy it and keep what you change.

# What a build and a job need. It is skipped once the trainer module is loaded, which brings its build's.
site_modules() { :; }
site_cxx=${CXX:-g++}
site_mpicxx=${MPICXX:-mpicxx}
# For srun --mpi. Empty means pmix for Open MPI, pmi2 for MPICH, and otherwise the cluster's default.
site_mpi_plugin=
# A folder with train/ and val/.
site_data_dir=

# For the sweep. Where the cores are empty it asks sinfo, and where the ranks are, it takes one a socket.
site_cores_per_node=
site_ranks_per_node=
site_gpus_per_node=4
site_cores_per_gpu=5
site_cpu_sbatch=(--exclusive --mem=0 --hint=nomultithread)
site_gpu_sbatch=(--exclusive --mem=0)
