# shellcheck shell=bash disable=SC2154,SC2034
# Which points sweep.sh measures, from the variables that its options set. A point is a line:
#   NODES RANKS_PER_NODE THREADS

# doublings N prints 1, 2, 4 ... and N.
doublings() {
  local n
  for ((n = 1; n < $1; n *= 2)); do echo $n; done
  echo "$1"
}

checksum() { printf '%s\0' "$@" | sha256sum | cut -c 1-8; }

local_cores() {
  local physical allowed
  physical=$(lscpu --parse=core,socket | grep -v '^#' | sort -u | wc -l)
  allowed=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  echo $((physical < allowed ? physical : allowed))
}

# Prints the sockets and cores a socket of the smallest nodes in the partition that the jobs will go to.
node_shape() {
  local partition=${SBATCH_PARTITION:-$(sinfo -h -o %P | sed -n 's/\*$//p')} option
  for option in "${site_cpu_sbatch[@]}" "${sbatch_options[@]}"; do
    case $option in --partition=*) partition=${option#*=} ;; -p?*) partition=${option#-p} ;; esac
  done
  sinfo -h -e ${partition:+-p "$partition"} -o '%c %X %Y' | sort -n | head -n 1 | cut -d ' ' -f 2-
}

# Fills in what the options left open.
complete_plan() {
  local sockets=1 per_socket
  if ((is_local)); then
    : "${cores:=$(local_cores)}" "${ranks_per_node:=1}" "${gpus_per_node:=$gpus}"
    ((cores <= $(local_cores))) || refuse "--cores is $cores, but this machine offers $(local_cores)"
    site_cores_per_gpu=$((gpus && cores >= gpus ? cores / gpus : 1))
  fi
  : "${gpus_per_node:=$site_gpus_per_node}" "${cores:=$site_cores_per_node}"
  if [[ $gpus ]]; then
    : "${batch:=256}" "${cores:=1}" "${ranks_per_node:=1}"
    ((gpus <= gpus_per_node || gpus % gpus_per_node == 0)) ||
      refuse "--gpus $gpus does not fill nodes of $gpus_per_node; change it or --gpus-per-node"
    return
  fi
  if [[ -z $cores ]]; then
    read -r sockets per_socket < <(node_shape) || refuse "sinfo shows no nodes; give --cores"
    cores=$((sockets * per_socket))
  fi
  : "${batch:=4}" "${nodes:=1}" "${ranks_per_node:=${site_ranks_per_node:-$sockets}}"
  ((cores % ranks_per_node == 0)) ||
    refuse "$ranks_per_node ranks do not divide $cores cores; change --ranks-per-node or --cores"
}

cpu_points() {
  local n ranks threads=$((cores / ranks_per_node))
  # Part of a node: ranks no wider than those of the large runs.
  for n in $(doublings "$cores" | head -n -1); do
    for ((ranks = 1; n / ranks > threads; ranks *= 2)); do :; done
    echo "1 $ranks $((n / ranks))"
  done
  for ranks in $({ doublings "$cores" && echo "$ranks_per_node"; } | sort -nu); do
    if ((cores % ranks == 0)); then echo "1 $ranks $((cores / ranks))"; fi
  done
  for n in $(doublings "$nodes" | tail -n +2); do echo "$n $ranks_per_node $threads"; done
}

gpu_points() {
  local n per_node=$((gpus < gpus_per_node ? gpus : gpus_per_node))
  for n in $(doublings $per_node); do echo "1 $n $site_cores_per_gpu"; done
  for n in $(doublings $((gpus / per_node)) | tail -n +2); do echo "$n $per_node $site_cores_per_gpu"; done
}

plan() {
  local n per_node threads
  if [[ $gpus ]]; then gpu_points; else cpu_points; fi | while read -r n per_node threads; do
    ((n * per_node * (gpus ? 1 : threads) >= from && ${global_batch_size:-0} % (n * per_node) == 0)) || continue
    echo "$n $per_node $threads"
  done
}

# missing_runs [NODES] prints a name and the point for each run that has no completed record. Repeats are
# spread over the job, so that a slow spell does not hit all of one point's.
missing_runs() {
  local points repeat n per_node threads name
  points=$(plan | grep "^${1:-[0-9]*} ") || return 0
  for ((repeat = 1; repeat <= repeats; ++repeat)); do
    while read -r n per_node threads; do
      name=nodes$n-ranks$((n * per_node))-threads$threads-run$repeat
      grep -qs '^ "status": "completed"' "$records/$name.json" || echo "$name $n $per_node $threads"
    done <<<"$points"
  done
}

# job_shape NODES sets $shape to the sbatch options of that job.
job_shape() {
  local per_node=$((gpus < gpus_per_node ? gpus : gpus_per_node))
  if [[ $gpus ]]; then
    shape=(--ntasks-per-node "$per_node" --gres "gpu:$per_node" --cpus-per-task "$site_cores_per_gpu"
      "${site_gpu_sbatch[@]}")
  else
    shape=(--ntasks-per-node "$cores" "${site_cpu_sbatch[@]}")
  fi
  shape=(--nodes "$1" "${shape[@]}")
}

work_label() {
  local device=cpu scaling=weak$batch
  if [[ $gpus ]]; then device=gpu; fi
  if [[ $global_batch_size ]]; then scaling=strong$global_batch_size; fi
  echo "$device-$scaling-$(checksum "${bench_flags[@]}")"
}
