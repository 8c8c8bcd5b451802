# shellcheck shell=bash
# What the jobscripts, the sweep and the site install share. Source it; it only defines things.

jobscripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

say() { echo "${SLURM_JOB_NAME:-${0##*/}}: $*" >&2; }
refuse() {
  say "$@"
  exit 2
}

# load_site NAME reads sites/generic.sh, then over it the site that $TRAINER_SITE names, else NAME.
load_site() {
  local site=${TRAINER_SITE:-$1}
  [[ $site == */* || $site == *.sh ]] || site=$jobscripts/sites/$site.sh
  [[ -f $site ]] || refuse "there is no site file $site; name a file, or one of those in $jobscripts/sites"
  # shellcheck source=jobscripts/sites/generic.sh
  source "$jobscripts/sites/generic.sh"
  # shellcheck source=jobscripts/sites/generic.sh
  source "$site"
}

# The programs carry the paths of their libraries, so a module that has gone need not stop a job.
load_site_modules() {
  [[ :${LOADEDMODULES:-} != *:trainer/* ]] || return 0 # which loaded those of its build
  site_modules || say "warning: could not load the site's modules; TRAINER_SITE=generic asks for none"
}

# find_program NAME prints the one of this install or checkout, else the one on the PATH.
find_program() {
  local folder=$jobscripts/../build/bin
  if [[ $jobscripts == */share/trainer/jobscripts ]]; then folder=$jobscripts/../../../bin; fi
  if [[ -x $folder/$1 ]]; then realpath -s "$folder/$1"; else
    type -P "$1" || refuse "cannot find $1; module load trainer, or build it with ./run.sh --build-only"
  fi
}

# find_mpirun prints $MPIRUN, else the launcher beside the conda-forge MPI that $TRAINER loads, else the PATH's.
find_mpirun() {
  local library
  library=$(ldd "$TRAINER" | sed -n 's/^\slibmpi\.so[.0-9]* => \(.*\) (0x.*/\1/p')
  type -P "${MPIRUN:-${library%/*}/../bin/mpirun}" || type -P "${MPIRUN:-mpirun}" ||
    refuse "cannot find ${MPIRUN:-mpirun}; load the MPI that trainer was built with, or set MPIRUN"
}

# mpi_plugin_for PROGRAM prints what srun --mpi needs for it. Nothing means the site's default, as for Cray's.
mpi_plugin_for() {
  case $(ldd "$1") in
    *libopen-pal*) if [[ $(srun --mpi=list 2>&1 || echo pmix) == *pmix* ]]; then echo pmix; fi ;;
    *libmpich.so* | *libmpi.so.12*) echo pmi2 ;;
  esac
}

# Only for ranks with cores of their own: unbound ranks would all pin their threads to the same first cores.
pin_threads() { export OMP_PLACES=${OMP_PLACES:-cores} OMP_PROC_BIND=${OMP_PROC_BIND:-close}; }

# A job that was submitted from inside another has that one's variables, which srun would take for options.
forget_inherited_options() {
  if [[ ${SLURM_MEM_PER_NODE:-} ]]; then unset SLURM_MEM_PER_CPU; fi
  if [[ ${SLURM_STEP_ID:-} ]]; then unset "${!SLURM_CPU_BIND@}" "${!SLURM_MEM_BIND@}" SLURM_DISTRIBUTION; fi
}

prepare_srun() {
  local plugin=${SLURM_MPI_TYPE:-${site_mpi_plugin:-$(mpi_plugin_for "$TRAINER")}}
  forget_inherited_options
  # srun would otherwise take over sbatch's --export, and give the ranks nothing of what is set here.
  export SLURM_EXPORT_ENV=ALL
  if [[ $plugin ]]; then export SLURM_MPI_TYPE=$plugin; fi
  if [[ $(scontrol show config | grep '^TaskPlugin ') == *affinity* ]]; then pin_threads; fi
}

# choose_work [TRAINER FLAG...] sets `work` to the flags for EPOCHS and BATCH_SIZE, and `defaults` to 1. Flags
# override a --config file, so with one the script's defaults stand back, and only the environment counts.
# shellcheck disable=SC2034 # for the jobscripts
choose_work() {
  defaults=1
  if [[ " $* " == *" --config"[\ =]* ]]; then defaults=; fi
  : "${EPOCHS:=${defaults:+5}}" "${BATCH_SIZE:=${defaults:+256}}"
  work=(${EPOCHS:+--epochs "$EPOCHS"} ${BATCH_SIZE:+--batch-size "$BATCH_SIZE"})
}

# configured_flags [TRAINER FLAG...] prints the flags that the --config files among them set, each between spaces.
configured_flags() {
  local word previous='' file
  for word; do
    if [[ $previous == --config || $word == --config=* ]]; then
      file=${word#--config=}
      [[ -f $file ]] || file=$jobscripts/../recipes/${file%.toml}.toml
      # Without NULs and bytes beyond ASCII, UTF-16 and a byte order mark read as plain text.
      [[ ! -f $file ]] || LC_ALL=C tr -d '\0\200-\377' <"$file" | tr '_\r' '-\n' |
        sed -nE 's/^\s*(--)?([a-z][a-z0-9-]*).*/ --\2 /p'
    fi
    previous=$word
  done
}

# choose_paths [TRAINER FLAG...] sets `inputs` and `outputs` to the flags for DATA_DIR and RUN_DIR. What those flags
# or a --config file set is left out, unless the environment has that variable.
# shellcheck disable=SC2034 # for the jobscripts
choose_paths() {
  local configured of_data='' of_run='' typed=("${@%%=*}")
  configured="$(configured_flags "$@") ${typed[*]//_/-} "
  [[ ${DATA_DIR:-} ]] || of_data=$configured
  [[ ${RUN_DIR:-} ]] || of_run=$configured
  : "${DATA_DIR:=$site_data_dir}" "${RUN_DIR:=checkpoints/${SLURM_JOB_ID:-$JOB_ID}}"
  inputs=() outputs=()
  # The site's validation images do not go with other training images.
  if [[ $of_data != *" --train-dir "* ]]; then
    [[ $DATA_DIR ]] || refuse "set DATA_DIR to a folder with train/ and val/"
    inputs+=(--train-dir "$DATA_DIR/train")
    [[ $of_data == *" --val-dir "* ]] || inputs+=(--val-dir "$DATA_DIR/val")
  fi
  if [[ ${SLURM_CPUS_PER_TASK:-} && $configured != *" --num-workers "* ]]; then
    inputs+=(--num-workers "$SLURM_CPUS_PER_TASK")
  fi
  [[ $of_run == *" --checkpoint-format "* ]] || outputs+=(--checkpoint-format "$RUN_DIR/checkpoint-{epoch}.safetensors")
  [[ $of_run == *" --log-dir "* ]] || outputs+=(--log-dir "$RUN_DIR/logs")
}

# start_job SITE [TRAINER FLAG...] sets TRAINER, DATA_DIR and RUN_DIR, unless the environment has, the work and the paths.
start_job() {
  load_site "$1"
  load_site_modules
  TRAINER=${TRAINER:-$(find_program trainer)} || exit
  if [[ ${RUN_DIR:-} && ! -d $RUN_DIR ]]; then
    refuse "RUN_DIR is $RUN_DIR, which is no folder; name an earlier job's checkpoints, or unset it"
  fi
  choose_work "${@:2}"
  choose_paths "${@:2}"
  if [[ ${SLURM_JOB_ID:-} ]]; then prepare_srun; fi
  if [[ ${SLURM_NTASKS_PER_NODE:-} && ${SLURM_NTASKS:-} ]] && ((SLURM_NTASKS < SLURM_NNODES * SLURM_NTASKS_PER_NODE)); then
    say "warning: $SLURM_NTASKS tasks do not fill $SLURM_NNODES node(s); scale with sbatch --nodes, not --ntasks"
  fi
  # The shell outlives a scancel, so that the ranks have SLURM's grace period for their checkpoint.
  trap 'cancelled=1' TERM
}

say_how_to_continue() {
  local how=''
  if [[ ${outputs[0]:-} == --checkpoint-format ]]; then how=" with RUN_DIR=$(realpath "$RUN_DIR")"; fi
  say "not requeued; to continue, submit it again$how"
}

# requeue_if_stopped_early STATUS ends the job with the trainer's status. After 75 the job runs again, unless it
# was cancelled or has used up MAX_REQUEUES, which keeps a job that gets nowhere from spending an allocation.
requeue_if_stopped_early() {
  local job
  if (($1 != 75 || ${cancelled:-0})); then exit "$1"; fi
  # One task of an array has the array's id as its own, which names them all. %i is ARRAY_TASK for a task.
  job=$(squeue -h -t running -j "$SLURM_JOB_ID" -o '%A %i' | sed -n "s/^$SLURM_JOB_ID //p")
  [[ $job ]] || exit "$1"
  if ((${SLURM_RESTART_COUNT:-0} < ${MAX_REQUEUES:-20})); then
    say "requeueing job $job"
    scontrol requeue "$job" && exit "$1"
  fi
  say_how_to_continue
  exit "$1"
}
