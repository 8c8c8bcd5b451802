# shellcheck shell=bash disable=SC2154
# Completes the command lines of trainer and its other programs. It reads the tables of make-manual:
# _trainer_flags has each command's flags, and _trainer_placeholders what follows "COMMAND FLAG" or "COMMAND".

_trainer_share=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=/dev/null
source "$_trainer_share/completion-tables.bash"

# _trainer_offer COMPGEN_ARGUMENT... adds what compgen finds for the word that is being completed.
_trainer_offer() { mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word"); }

# _trainer_offer_installed FOLDER EXTENSION adds the names of the install's recipes or sites.
_trainer_offer_installed() {
  local files=("$_trainer_share/$1"/*"$2")
  files=("${files[@]##*/}")
  _trainer_offer -W "${files[*]%"$2"}"
}

# Readline completes paths itself, with their quoting, whenever nothing else is offered.
_trainer_offer_paths() { compopt -o default; }

_trainer_complete() {
  local command=${1##*/} word=$2 flag=$3 placeholder
  COMPREPLY=()
  if [[ $command == trainer ]]; then
    command="trainer train"
    if ((COMP_CWORD == 1)); then
      _trainer_offer -W "$_trainer_commands --version"
    elif [[ ${_trainer_flags["trainer ${COMP_WORDS[1]}"]:-} ]]; then
      command="trainer ${COMP_WORDS[1]}"
    fi
  fi
  command=${command/trainer-/trainer }
  if [[ $command == "trainer sweep" && " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then command="trainer bench"; fi

  # Bash splits --flag=value into three words.
  if [[ $flag == = ]]; then flag=${COMP_WORDS[COMP_CWORD - 2]}; fi
  placeholder=${_trainer_placeholders["$command ${flag//_/-}"]:-}
  if [[ -z $placeholder ]]; then
    if [[ $word == -* ]]; then _trainer_offer -W "${_trainer_flags[$command]}" && return; fi
    placeholder=${_trainer_placeholders[$command]:-}
  fi

  case $flag:$placeholder in
    --config:*) _trainer_offer_installed recipes .toml && _trainer_offer_paths ;;
    --site:*) _trainer_offer_installed jobscripts/sites .sh && _trainer_offer_paths ;;
    *:N\|*) _trainer_offer -W "${placeholder#N|}" ;;
    *\|*) _trainer_offer -W "${placeholder//|/ }" ;;
    *:DIR) compopt -o dirnames ;;
    *DIR | *:FILE | *:PATH) _trainer_offer_paths ;;
  esac
}

complete -F _trainer_complete trainer trainer-sweep scaling-report make-demo-data
