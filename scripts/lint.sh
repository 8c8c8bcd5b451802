#!/usr/bin/env bash
# Runs every linter on the given files, or on all that git tracks. It needs a build/ made by test.sh.
set -euo pipefail
# shellcheck source=scripts/deps.sh
source "$(dirname "$0")/deps.sh"
install_packages "$deps/envs/lint" clang-tools=22 clang-22 llvm-openmp shellcheck ruff mypy
PATH=$deps/envs/lint/bin:$PATH
cd "$root"

if (($#)); then files=("$@"); else mapfile -t files < <(git ls-files); fi
cpp=() sources=() shell=() python=() typed=()
for file in "${files[@]}"; do
  case $file in
    *.cpp | *.hpp | *.cu | *.cuh) cpp+=("$file") ;;&
    *.cpp) sources+=("$root/$file\"") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    *.sh | *.bash) shell+=("$file") ;;
    *) if head -n 1 "$file" | grep -qaE '^#!.*sh\b'; then shell+=("$file"); fi ;;
  esac
done

# clang-tidy reads what the compiler does: a source by itself, or the unity file that includes it.
compiled=()
while read -r unit; do
  if grep -qFf <(printf '%s\n' "${sources[@]:-/no/source}") - "$unit" <<<"$unit\""; then compiled+=("$unit"); fi
done < <(sed -n 's/^ *"file": "\(.*\.c[px][px]\)",\?$/\1/p' build/compile_commands.json | sort -u)

status=0
# on_files ARRAY COMMAND... runs the command on the array's files, if there are any.
on_files() {
  local -n list=$1
  if ((${#list[@]})); then printf '%s\0' "${list[@]}" | xargs -0 "${@:2}" || status=1; fi
}
python3 scripts/check_layout.py || status=1
on_files cpp clang-format --dry-run --Werror
on_files shell shellcheck --external-sources
on_files python ruff check --quiet
on_files python ruff format --quiet --check
on_files typed mypy --strict --ignore-missing-imports --no-error-summary
on_files compiled -n 1 -P "$(nproc)" clang-tidy --quiet -p build \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-idirafter"$deps/envs/lint/include"
exit $status
