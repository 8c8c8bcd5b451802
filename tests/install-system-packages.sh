#!/usr/bin/env bash
# Installs the Debian packages that the tests need, if any are missing. Needs root.
set -euo pipefail
packages=(slurmctld slurmd slurm-client munge libpmix-dev iproute2 procps cmark-gfm)

command -v apt-get >/dev/null || exit 0
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0
echo "Installing ${missing[*]} ..."
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
