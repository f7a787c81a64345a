# Runs the file $1 with the folder, variables, functions and options that the cell before it left.
__cell=$1
shift
__save() {
  { __status=$?; set +eux; } 2>/dev/null
  # Bash 3.2 gives 0 when an unset variable ends it.
  [[ $BASH_VERSINFO:$__status != 3:0 || $1 == *exit* ]] || __status=1
  eval "${__on_exit-}"
  {
    compgen -v | while IFS= read -r __name; do
      case $__name in
        BASH* | __* | _ | EPOCH* | FUNCNAME | GROUPS | HISTCMD | LINENO | PIPESTATUS | *RANDOM | SECONDS) ;;
        DIRSTACK | EUID | PPID | PWD | SHELLOPTS | SHLVL | UID) ;;
        *) declare -p "$__name" ;;
      esac
    done
    shopt -p
    # Bash 3.2 lists some functions with bad syntax, which must not end the reading of this file.
    compgen -A function | while IFS= read -r __name; do printf 'eval %q\n' "$(declare -f -- "$__name")"; done
    declare -F | while IFS= read -r __line; do [[ $__line == 'declare -f '* ]] || printf '%s\n' "$__line"; done
    alias -p
    umask -p
    printf 'cd %q; OLDPWD=%q\n' "$PWD" "${OLDPWD-}"
  } >"$SHELL_STATE" 2>/dev/null
  exit "$__status"
}
shopt -s expand_aliases
[ -f "$SHELL_STATE" ] && . "$SHELL_STATE"
builtin trap '__save "$BASH_COMMAND"' EXIT
trap() {
  if [ "$BASH_SUBSHELL ${2-}" = "0 EXIT" ]; then __on_exit=${1#-}; else builtin trap "$@"; fi
}
. "$__cell"
{ exit; } 2>/dev/null
