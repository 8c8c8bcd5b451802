# shellcheck shell=bash disable=SC2034
# This site fits any cluster. Every other site starts from these values, so copy the file and keep what you change.

# This loads the modules that a build and a job need. A job skips it if the trainer module has loaded those of its build.
site_modules() { :; }
site_cxx=${CXX:-g++}
site_mpicxx=${MPICXX:-mpicxx}
# This is the value for srun --mpi. Empty means pmix for Open MPI, pmi2 for MPICH, and otherwise the cluster's default.
site_mpi_plugin=
# The jobscripts train on this folder's train/ and val/ unless DATA_DIR is set.
site_data_dir=

# The sweep uses the rest. If the cores are empty it asks sinfo, and then empty ranks mean one for each socket.
site_cores_per_node=
site_ranks_per_node=
site_gpus_per_node=4
site_cores_per_gpu=5
site_cpu_sbatch=(--exclusive --mem=0 --hint=nomultithread)
site_gpu_sbatch=(--exclusive --mem=0)
