#!/usr/bin/env bash
# Runs a command and prints its resident memory every few seconds. For several ranks, put it after the launcher.
set -euo pipefail
if (($# < 2)); then
  echo "Usage: $0 SECONDS COMMAND..." >&2
  exit 2
fi
interval=$1
shift

(
  while sleep "$interval" && kilobytes=$(ps -o rss= -p $$); do
    printf 'resident: %d MB after %d s in process %d\n' $((kilobytes / 1024)) "$SECONDS" $$
  done
) &
exec "$@"
