#!/bin/bash
# Measures scaling from one core or GPU to many nodes, and writes the report. Installed as trainer-sweep.
sweep=$(realpath "$0")
# shellcheck source=jobscripts/common.sh
source "${sweep%/*}/common.sh"
# shellcheck source=jobscripts/sweep_plan.sh
source "$jobscripts/sweep_plan.sh"

usage="Usage: ${0##*/} [OPTION...] [-- FLAGS OF trainer bench]
Submits a job for each number of nodes and one for the report. Run again, it submits what is missing.

  --nodes N              Go from one core up to N nodes [1]
  --gpus N               Go from one GPU up to N instead
  --batch N              Weak scaling, with N images a core or GPU [4 a core, 256 a GPU]
  --global-batch-size N  Strong scaling instead
  --from N               Leave out the points with fewer than N cores or GPUs [1]
  --repeats N            Runs of each point [3]
  --point-seconds N      End a run that takes longer [300]
  --results-dir DIR      For records/, logs/ and report/ [\$TRAINER_RESULTS_DIR, else results/sweep]
  --site NAME            A file, or one of $jobscripts/sites [\$TRAINER_SITE, else generic]
  --cores N              Cores of a node [the site's]
  --ranks-per-node N     In the points of several nodes [the site's]
  --gpus-per-node N      [the site's]
  --sbatch OPTION        Give every job this option, such as --sbatch=--account=k1234; may be repeated
  --local                Run on this machine with mpirun, with no scheduler
  --dry-run              Show the jobs and their node-hours, and stop"

parse_options() {
  local parsed name numbers=nodes:,gpus:,batch:,global-batch-size:,from:,repeats:,point-seconds:,cores:
  numbers+=,ranks-per-node:,gpus-per-node:
  parsed=$(getopt -n "${0##*/}" -o h -l "$numbers,results-dir:,site:,sbatch:,local,dry-run,job:,help" -- "$@") ||
    refuse "see --help"
  eval "set -- $parsed"
  while [[ $1 != -- ]]; do
    case $1 in
      --results-dir) results=$2 && shift ;;
      --site) export TRAINER_SITE=$2 && shift ;;
      --sbatch) sbatch_options+=("$2") && shift ;;
      --job) job=$2 && shift ;; # how a submitted job calls this script back
      --local) is_local=1 ;;
      --dry-run) dry_run=1 ;;
      -h | --help) echo "$usage" && exit ;;
      *)
        [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || refuse "$1 cannot be '$2'; give a whole number from 1"
        name=${1#--} && printf -v "${name//-/_}" %s "$2" && shift
        ;;
    esac
    shift
  done
  bench_flags=("${@:2}")
  [[ -z $nodes || -z $gpus ]] || refuse "give --nodes for CPUs or --gpus for GPUs, not both"
  [[ -z $batch || -z $global_batch_size ]] || refuse "give --batch or --global-batch-size, not both"
  ((!is_local || ${nodes:-1} == 1)) || refuse "--local runs on this machine alone; drop --nodes"
}

# A mistyped flag should not wait in the queue.
check_bench_flags() {
  local flag help
  help=$("$TRAINER" bench "${bench_flags[@]}" --help) || exit
  for flag in "${bench_flags[@]//_/-}"; do
    flag=${flag%%=*}
    case $flag in
      --batch-size | --global-batch-size | --threads | --record | --results-dir)
        refuse "the sweep sets $flag for each point; see --help for its own options"
        ;;
      --*) [[ $help == *" $flag "* ]] || refuse "trainer bench has no flag $flag; trainer bench --help lists them" ;;
    esac
  done
}

# point_flags RANKS_PER_NODE THREADS sets $flags.
point_flags() {
  flags=(--num-warmup-batches 3 --num-iters 3 --num-batches-per-iter 5 --threads "$2")
  if [[ $gpus ]]; then flags+=(--backend cuda --autotune); else flags+=(--backend cpu); fi
  if [[ $global_batch_size ]]; then flags+=(--global-batch-size "$global_batch_size"); else
    flags+=(--batch-size $((gpus ? batch : batch * $2)))
  fi
  flags+=("${bench_flags[@]}")
}

# launcher NODES RANKS_PER_NODE THREADS sets $launch.
launcher() {
  if ((!is_local)); then
    launch=(srun -u -N "$1" -n $(($1 * $2)) --ntasks-per-node "$2" -c "$3" --kill-on-bad-exit)
    [[ $gpus ]] || launch+=(--cpu-bind=cores --distribution=block:block)
  elif [[ $("$mpirun" --version) == *HYDRA* ]]; then
    launch=("$mpirun" -n "$2" -bind-to "core:$3")
  else
    launch=("$mpirun" --allow-run-as-root -n "$2" --map-by "slot:PE=$3" --bind-to core)
  fi
}

# run_points NODES runs that job's missing runs, whatever becomes of each.
run_points() {
  local name per_node threads flags launch
  while read -r name _ per_node threads; do
    point_flags "$per_node" "$threads"
    launcher "$1" "$per_node" "$threads"
    printf '%s: ' "$name"
    # In the foreground, so that Ctrl-C reaches the ranks.
    if timeout --foreground --kill-after 30 "$point_seconds" "${launch[@]}" "$TRAINER" bench "${flags[@]}" \
      --record "$records/$name.json" </dev/null >"$logs/$name.log" 2>&1; then
      grep '^Total img/sec' "$logs/$name.log"
    elif (($? == 124)); then
      echo "ended after $point_seconds s; raise --point-seconds"
    else
      echo "failed; see $logs/$name.log"
      grep -m 1 'trainer: error:' "$logs/$name.log"
    fi
  done < <(missing_runs "$1")
}

write_report() {
  local missing
  "$(find_program scaling-report)" "$results" -o "$results/report" || return
  missing=$(missing_runs | cut -d ' ' -f 1 | xargs)
  [[ -z $missing ]] || ! say "these runs did not complete, and the same command tries them again: $missing"
}

queued_job() { squeue -h -u "$(id -u)" -n "sweep-$1-$id" -o %A | head -n 1; }

# submit JOB SBATCH_OPTION... prints the id of a job that calls this script back. Its options say what was
# found here, since the compute nodes or another partition might answer differently.
submit() {
  local again=("$sweep" --job "$1" --cores "$cores" --ranks-per-node "$ranks_per_node" "${arguments[@]}")
  printf '#!/bin/bash\nexec %s\n' "${again[*]@Q}" |
    sbatch --parsable --job-name "sweep-$1-$id" --output "${logs//%/%%}/job-$1-%j.log" "${@:2}" \
      "${sbatch_options[@]}" | cut -d ';' -f 1 | grep .
}

# withdraw CAUSE cancels the jobs in $submitted, so that no half of a sweep is left to spend node-hours.
withdraw() {
  if ((${#submitted[@]})) && ! scancel "${submitted[@]}"; then say "$1; cancel job(s) ${submitted[*]} yourself"; else
    say "$1, so none of this command's jobs is left in the queue"
  fi
  exit 1
}

submit_sweep() {
  local size runs minutes shape job_id node_minutes=0 after='' submitted=()
  trap 'withdraw "a signal came"' INT TERM HUP
  for size in $(plan | cut -d ' ' -f 1 | uniq); do
    runs=$(missing_runs "$size" | wc -l)
    ((runs)) || continue
    if job_id=$(queued_job "$size") && [[ $job_id ]]; then
      echo "$size node(s): job $job_id is already in the queue"
      after+=:$job_id
      continue
    fi
    minutes=$(((runs * (point_seconds + 30) + 59) / 60 + 1))
    node_minutes=$((node_minutes + size * minutes))
    job_shape "$size"
    echo "$size node(s): $runs run(s) in at most $minutes min; sbatch ${shape[*]}"
    if ((dry_run)); then missing_runs "$size" | sed 's/ .*//; s/-run[0-9]*$//; s/^/    /' | sort -uV; else
      job_id=$(submit "$size" --time "$minutes" "${shape[@]}") || withdraw "sbatch refused the job of $size node(s)"
      after+=:$job_id submitted+=("$job_id")
    fi
  done
  printf 'At most %d.%02d node-hours, and the report.\n' $((node_minutes / 60)) $((node_minutes % 60 * 100 / 60))
  ((!dry_run)) || return 0
  if [[ -z $after ]]; then trap - INT TERM HUP && write_report; return; fi

  job_id=$(queued_job report)
  if [[ -z $job_id ]] || { ((node_minutes)) && ! scontrol update "job=$job_id" "dependency=afterany$after"; }; then
    job_id=$(submit report --time 10 --nodes 1 --ntasks 1 --mem 4G --dependency "afterany$after") ||
      withdraw "sbatch refused the report's job"
  fi
  after=${after#:}
  echo "Job $job_id will write $results/report/report.html after job(s) ${after//:/ }."
}

arguments=("$@") sbatch_options=() results=${TRAINER_RESULTS_DIR:-results/sweep} job='' is_local=0 dry_run=0
nodes='' gpus='' batch='' global_batch_size='' from=1 repeats=3 point_seconds=300
cores='' ranks_per_node='' gpus_per_node=''
parse_options "$@"
load_site generic
((is_local)) || type -P sbatch >/dev/null || refuse "there is no sbatch here; --local runs on this machine"
complete_plan
[[ $(plan) ]] || refuse "no point is left; lower --from, or choose a --global-batch-size that the ranks divide"
TRAINER=${TRAINER:-$(find_program trainer)} || exit
[[ $job ]] || check_bench_flags

# Each kind of work has a folder, so that a record of another never counts as done.
label=$(work_label) id=$(checksum "$(realpath -m "$results")/$label")
records=$results/records/$label logs=$results/logs/$label
((dry_run)) || mkdir -p "$records" "$logs" || refuse "cannot write to $results; choose another --results-dir"

if [[ $job == report ]]; then
  write_report
elif [[ $job ]]; then
  load_site_modules
  prepare_srun
  run_points "$job"
elif ((is_local && dry_run)); then
  missing_runs | cut -d ' ' -f 1
elif ((is_local)); then
  mpirun=$(find_mpirun) || exit
  trap 'exit 130' INT
  pin_threads
  run_points 1
  write_report
else
  submit_sweep
fi
