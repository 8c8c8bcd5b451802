#!/bin/sh
# This is installed as mpirun, prterun and prted. It starts the program of that name from wherever the install now is.
prefix=$(cd "$(dirname "$0")/.." && pwd)
export OPAL_PREFIX="$prefix" PMIX_PREFIX="$prefix" PRTE_PREFIX="$prefix" OMPI_PRTERUN="$prefix/bin/prterun"
exec "$prefix/libexec/${0##*/}" "$@"
