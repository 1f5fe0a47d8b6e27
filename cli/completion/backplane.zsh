#compdef backplane
# Completion of backplane for zsh. The program itself says what may come next.

_backplane() {
  local -a answer described
  local line result=1
  answer=("${(@f)$(${(Q)${words[1]/#\~\//$HOME/}} __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  [[ -z $answer[2] ]] || compset -P "${(b)answer[2]}"

  for line in "${(@)answer[3,-1]}"; do
    described+=("${${line//:/\\:}/$'\t'/:}")
  done
  _describe backplane described && result=0
  case $answer[1] in
    files) _files && result=0 ;;
    folders) _files -/ && result=0 ;;
  esac
  return result
}

# This file is either loaded from fpath as the function, or sourced.
if [[ $funcstack[1] == _backplane ]]; then
  _backplane "$@"
else
  compdef _backplane backplane
fi
