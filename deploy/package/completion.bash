# shellcheck shell=bash
# The program says which commands and flags may follow. Anything else is a file.
_hone() {
  local word=${COMP_WORDS[COMP_CWORD]} choices
  choices=$("$1" complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
  [[ $word == -* ]] || choices=$(grep -v '^-' <<<"$choices")
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _hone hone
