#!/bin/bash
# Runs `trainer sweep` with the site files of this folder. An install links to it as trainer-sweep.
# shellcheck source=jobscripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

# TRAINER is the build to measure and may lack the sweep, so it plans only if there is no other.
program=$(find_program trainer 2>/dev/null) || program=${TRAINER:-$(find_program trainer)} || exit
exec "$program" sweep --jobscripts "$jobscripts" "$@"
