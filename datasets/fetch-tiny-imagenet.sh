#!/usr/bin/env bash
# Downloads Tiny ImageNet (about 240 MB), checks it, and unpacks its train/ and val/.
set -euo pipefail

usage="usage: ${0##*/} [--url URL] [--md5 SUM] [DIR]
Makes DIR/tiny-imagenet-200; DIR is the current folder by default. --url names a mirror, or a copy of the
archive as file:///PATH. ImageNet's terms allow non-commercial research and teaching only."
url=http://cs231n.stanford.edu/tiny-imagenet-200.zip
md5=90528d7ca1a48142e341f4ef8d21d0de
name=tiny-imagenet-200

# die STATUS MESSAGE...
die() {
  echo "${0##*/}: ${*:2}" >&2
  exit "$1"
}

folders=()
while (($#)); do
  case $1 in
    --url=* | --md5=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --url) url=${2:-} && shift ;;
    --md5) md5=${2:-} && shift ;;
    -h | --help) echo "$usage" && exit ;;
    -*) die 2 "unknown flag $1"$'\n'"$usage" ;;
    *) folders+=("$1") ;;
  esac
  shift || die 2 "a flag lacks its value"$'\n'"$usage"
done
((${#folders[@]} <= 1)) || die 2 "$usage"
for tool in curl unzip md5sum; do
  type -P "$tool" >/dev/null || die 1 "needs $tool; install it or load its module"
done

folder=${folders[0]:-.}
mkdir -p -- "$folder" && [[ -w $folder ]] || die 2 "cannot write to $folder; name another folder"
folder=$(realpath -- "$folder")
target=$folder/$name
if [[ -d $target/train && -d $target/val ]]; then
  echo "$target is already there"
  exit
fi
[[ ! -e $target ]] || die 2 "$target is there but lacks train/ or val/; move it away"

# The data set appears by rename, so a run that is cut off never leaves half of one.
scratch=$(mktemp -d "$folder/.$name.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

if [[ -t 2 ]]; then display=--progress-bar; else display=--silent; fi
echo "Downloading $url ..."
curl --fail --location --show-error "$display" --connect-timeout 30 --speed-limit 1024 --speed-time 60 \
  --output "$scratch/archive.zip" --url "$url" ||
  die 1 "could not download $url; run this where there is internet, such as a login node, or pass --url"

read -r found _ < <(md5sum <"$scratch/archive.zip")
[[ $found == "${md5,,}" ]] ||
  die 1 "the download's MD5 is $found, not $md5; run this again, or pass --url with another source"

# test/ has no labels, and parallel file systems ration files.
unzip -q "$scratch/archive.zip" "$name/train/*" "$name/val/*" "$name/w*.txt" -d "$scratch" ||
  die 1 "could not unpack the archive; $folder needs room for 1 GB in 111,000 files"
mv --no-target-directory "$scratch/$name" "$target"
echo "Tiny ImageNet is in $target"
