#compdef tpu-run
# Completion of tpu-run for zsh. The program itself says what may come next.
_tpu-run() {
  local -a answer whole unfinished
  local line word meaning
  answer=("${(@f)$(${${(Q)words[1]}/#\~/$HOME} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  [[ $answer[1] == words ]] || compset -P '*='
  case $answer[1] in
    files) _files ;;
    folders) _files -/ ;;
    hosts) _hosts ;;
    programs) _command_names -e ;;
    words)
      for line in "${(@)answer[2,-1]}"; do
        word=${line%%$'\t'*} meaning=${line#*$'\t'}
        line=$word${meaning:+:$meaning}
        if [[ $word == *[=.] ]]; then unfinished+=($line); else whole+=($line); fi
      done
      _describe tpu-run whole -- unfinished -S ''
      ;;
  esac
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _tpu-run "$@"
else
  compdef _tpu-run tpu-run
fi
