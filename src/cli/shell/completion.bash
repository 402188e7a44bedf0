# shellcheck shell=bash
# Completion of tpu-run for bash. The program itself says what may come next.
_tpu_run() {
  local line=${COMP_LINE:0:COMP_POINT} words answer candidate
  # COMP_WORDS is also split at "=" and ":". Without -r, an escaped space stays in its word.
  # shellcheck disable=SC2162
  read -a words <<<"${line}x"
  words[-1]=${words[-1]%x}
  mapfile -t answer < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    hosts) mapfile -t COMPREPLY < <(compgen -A hostname -- "$2") ;;
    programs) compopt -o filenames && mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
    words)
      for candidate in "${answer[@]:1}"; do
        candidate=${candidate%%$'\t'*}
        [[ $candidate != *[=.] ]] || compopt -o nospace
        COMPREPLY+=("${candidate#"${words[-1]%"$2"}"}")
      done
      ;;
  esac
}
complete -F _tpu_run tpu-run
