#!/bin/bash
# Screens every node and link of the job, on GPUs if it has any, and exits with 1 if a node is bad:
# [TRAINER_SITE=shaheen] sbatch --partition=P --nodes=N [--gres=gpu:4] screen.sh [FLAGS OF TRAINER SCREEN]
# For a burn-in, give both sbatch --time=70 and screen.sh --duration 60.
#SBATCH --job-name=screen
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --hint=nomultithread
#SBATCH --time=00:20:00
#SBATCH --no-kill --no-requeue

script=$(squeue -h -j "$SLURM_JOB_ID" -o %o | head -n 1) # sbatch runs a copy, so $0 is not this file.
# shellcheck source=jobscripts/common.sh
source "${TRAINER_JOBSCRIPTS:-${script%/*.sh*}}/common.sh" 2>/dev/null ||
  { echo "cannot find common.sh; module load trainer, or submit the script by its path in jobscripts/" >&2 && exit 2; }
prepare_job generic

# A node on which the program does not even start would keep all others from meeting. env -i hides srun from it.
# shellcheck disable=SC2016 # Each node's shell expands these.
present=$(timeout $((2 * ${START_SECONDS:=60})) srun --overlap -N "$SLURM_NNODES" -n "$SLURM_NNODES" --ntasks-per-node=1 \
  --mpi=none --kill-on-bad-exit=0 --wait="$START_SECONDS" \
  sh -c 'env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$0" --version >/dev/null && echo "$SLURMD_NODENAME"' "$TRAINER")
[[ $present ]] || refuse "$TRAINER starts on no node; install it where the compute nodes can see it"
nodes=$(wc -l <<<"$present")
absent=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxFf <(echo "$present") | paste -sd ,)

if ((${SLURM_GPUS_ON_NODE:-0} > 0)); then
  ranks=${SLURM_NTASKS_PER_NODE:-$SLURM_GPUS_ON_NODE}
  options=(-c "${SLURM_CPUS_PER_TASK:-$site_cores_per_gpu}")
  work=(--backend cuda --default batch-size=256)
else
  # The smallest node decides, so that all ranks have the same cores.
  read -r cores sockets < <(sinfo -h -N -n "$SLURM_JOB_NODELIST" -o '%X %Y' | awk '{ print $1 * $2, $1 }' | sort -n)
  ranks=${SLURM_NTASKS_PER_NODE:-${site_ranks_per_node:-$sockets}}
  options=(-c "${SLURM_CPUS_PER_TASK:-$((${site_cores_per_node:-$cores} / ranks))}" --cpu-bind=cores)
  work=(--backend cpu)
fi

srun -u --overlap -N "$nodes" -n $((nodes * ranks)) --ntasks-per-node="$ranks" ${absent:+--exclude="$absent"} "${options[@]}" \
  --kill-on-bad-exit "$TRAINER" screen "${work[@]}" ${absent:+--absent "$absent"} "$@"
status=$?
# srun gives the signal's status for a hung rank that it had to kill.
exit $((status > 2 ? 1 : status))
