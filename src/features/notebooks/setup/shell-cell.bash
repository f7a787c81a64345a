# Runs the file $1 with the folder, variables, functions and options that the cell before it left.
__cell=$1
shift
__save() {
  __status=$?
  set +eux
  eval "${__on_exit-}"
  {
    for __name in $(compgen -v); do
      case $__name in
        BASH* | __* | _ | EPOCH* | FUNCNAME | GROUPS | HISTCMD | LINENO | PIPESTATUS | *RANDOM | SECONDS) ;;
        DIRSTACK | EUID | PPID | PWD | SHELLOPTS | SHLVL | UID) ;;
        *) declare -p "$__name" ;;
      esac
    done
    shopt -p
    declare -f
    alias -p
    umask -p
    printf 'cd %q; OLDPWD=%q\n' "$PWD" "${OLDPWD-}"
  } >"$SHELL_STATE" 2>/dev/null
  exit "$__status"
}
shopt -s expand_aliases
[ -f "$SHELL_STATE" ] && . "$SHELL_STATE"
builtin trap __save EXIT
trap() {
  if [ "$BASH_SUBSHELL ${2-}" = "0 EXIT" ]; then __on_exit=${1#-}; else builtin trap "$@"; fi
}
. "$__cell"
