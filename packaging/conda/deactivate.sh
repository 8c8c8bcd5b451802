# shellcheck shell=sh
unset TRAINER_JOBSCRIPTS
