# shellcheck shell=bash
# Completion of backplane for bash. The program itself says what may come next.

_backplane() {
  # Bash also splits at = and :, and replaces only the last piece, $2. The dot keeps an empty word.
  local line=${COMP_LINE:0:COMP_POINT} words
  # shellcheck disable=SC2162 # a backslash does quote the next character here
  read -a words <<<"${line%"$2"}."
  local kept=${words[-1]%.}
  kept=${kept%[\"\']}
  words[-1]=$kept$2

  local paths lead word
  COMPREPLY=()
  {
    read -r paths && IFS= read -r lead || return
    while IFS=$'\t' read -r word _; do
      word=$lead$word
      COMPREPLY+=("${word#"$kept"}")
    done
  } < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)

  case $paths in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
  esac
}

complete -F _backplane backplane
