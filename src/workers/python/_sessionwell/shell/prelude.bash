# What the session's bash knows before its first cell. Descriptors are those of bash.py.
# Every command goes through `builtin`, since a cell may define a function of any other name.

shopt -s expand_aliases

# Bash has no way to leave every function at once, so each level returns in turn: at once through
# ERR, or, in a condition, through DEBUG before its next command.
__sw_leave='{ [[ ${#BASH_SOURCE[@]} -le 1 ]] || \builtin return 1; } 2>/dev/null'
__sw_stop() {
  [[ $__sw_running ]] || builtin return 0
  __sw_stopped=$1 __sw_running= __sw_flags=$-
  builtin set +euxv -ET
  builtin trap - RETURN
  builtin trap -- "$__sw_leave" ERR DEBUG
}
__sw_on_interrupt='{ [[ ! ${__sw_running-} ]] || __sw_stop 130; } 2>/dev/null'

# Stands in for `set -e`, which would end the shell.
__sw_on_error='{ [[ $- != *e* || $BASH_SUBSHELL != 0 ]] || { __sw_stop "${__sw_failed:-$?}"; '$__sw_leave'; }; } 2>/dev/null'
__sw_on_plain_error='{ [[ $((__sw_failed = $?)) ]]; } 2>/dev/null; '$__sw_on_error
# A cell's own ERR trap goes between these two.
__sw_before_own='if { __sw_is_outside_cell "$_"; } 2>/dev/null; then { \builtin :; } 2>/dev/null; else '
__sw_after_own=$'\n''{ \builtin :; } 2>/dev/null; fi; '$__sw_on_error
__sw_is_outside_cell() {
  __sw_failed=$?
  [[ ${#BASH_SOURCE[@]} -le 2 ]] || builtin return "$__sw_failed"
}

exit() {
  { builtin local __sw_code=$? && builtin set +x; } 2>/dev/null
  [[ ${1-} != -- ]] || builtin shift
  [[ $BASH_SUBSHELL == 0 && ${1-0} && ${1-0} != *[!0-9]* ]] || builtin exit "${1-$__sw_code}"
  __sw_stop "$((10#${1-$__sw_code} & 255))"
  builtin return 1
}

# Puts a cell's EXIT and ERR traps beside ours, which they would otherwise replace.
trap() {
  { builtin local __sw_action __sw_signal __sw_text __sw_debug= __sw_code=0 __sw_x=+x
    [[ $- != *x* ]] || __sw_x=-x; builtin set +x; } 2>/dev/null
  [[ ${1-} != -- ]] || builtin shift
  case $#:${1-} in
    0:* | *:-?*) builtin trap "$@" || __sw_code=$?; builtin set -- ;;
    1:*) __sw_action=- ;;
    *) __sw_action=$1; builtin shift ;;
  esac
  for __sw_signal; do
    __sw_text=${__sw_action#-}
    ((BASH_VERSINFO > 3)) || __sw_by_variable
    case $BASH_SUBSHELL:$__sw_signal in
      0:0 | 0:[Ee][Xx][Ii][Tt]) __sw_at_exit=$__sw_text ;;
      *:[Ee][Rr][Rr]) builtin trap -- "$__sw_before_own$__sw_text$__sw_after_own" ERR ;;
      # This function's own return must not set the new RETURN trap off, nor bring back the old one.
      *:RETURN)
        builtin printf -v __sw_signal '{ \\builtin trap -- %q RETURN; } 2>/dev/null' "$__sw_text"
        builtin trap -- "$__sw_signal" RETURN ;;
      *:DEBUG) __sw_debug=-$__sw_text ;;
      0:2 | 0:INT | 0:SIGINT)
        [[ $__sw_action != - ]] && builtin trap -- "$__sw_action" INT || builtin trap -- "$__sw_on_interrupt" INT ;;
      *) builtin trap -- "$__sw_action" "$__sw_signal" || __sw_code=$? ;;
    esac
  done
  # The DEBUG trap comes last, so that no command of ours sets it off.
  {
    builtin set "$__sw_x"
    [[ $__sw_debug ]] || builtin return "$__sw_code"
    builtin trap -- "${__sw_debug#-}" DEBUG
  } 2>/dev/null
}

# As a function returns, bash 3.2 puts back the ERR, DEBUG and RETURN traps that it began with.
# So there these traps read their text from a variable.
__sw_by_variable() {
  case $__sw_signal in
    [Ee][Rr][Rr]) __sw_signal=ERR ;;
    DEBUG | RETURN) ;;
    *) builtin return 0 ;;
  esac
  builtin eval "__sw_own_$__sw_signal=\$__sw_text"
  __sw_text='\builtin eval -- "$__sw_own_'$__sw_signal'"'
}

# An earlier cell's `trap cleanup INT` must not run at this one's timeout.
__sw_new_cell() {
  builtin trap -- "$__sw_on_interrupt" INT
  __sw_options=$SHELLOPTS
}

__sw_begin() {
  if [[ $BASH_VERSINFO != 3 || $- == *E* ]]; then
    builtin trap -- "$__sw_on_plain_error" ERR
  else
    builtin trap -- "$__sw_before_own"'\builtin eval -- "$__sw_own_ERR"'"$__sw_after_own" ERR
  fi
  __sw_running=1 __sw_code=1 __sw_flags= __sw_stopped= __sw_at_exit= __sw_own_ERR=
  builtin export -n "${!__sw_@}" # In case of `set -a`.
  builtin printf 'began\0' >&243
  builtin return "$1"
}

# After `set -euo pipefail`, a later cell's `cat file | head` would count as a failure.
__sw_end_strict_mode() {
  [[ $1$__sw_flags != *e* || $__sw_options == *pipefail* ]] || builtin set +o pipefail
}

__sw_end() {
  __sw_running=
  __sw_end_strict_mode "$-"
  builtin set +euxvEm
  [[ ! $__sw_stopped || $__sw_flags == *T* ]] || builtin set +T
  builtin printf 'ended %s %s\0' "${__sw_stopped:-$1}" "$__sw_at_exit" >&243
}

# Sections for state.py, each ended by a null byte. It starts no process, so it works at the limit.
__sw_dump() {
  builtin local __sw_name
  builtin printf '%s\0' '' 'a new dump' "$BASH_VERSINFO" "$__sw_at_exit" "${PWD-}"
  builtin compgen -v; builtin printf '\0'
  if ((BASH_VERSINFO > 3)); then builtin declare -p; else # Bash 3.2 lists attributes only by name.
    builtin compgen -v -X RANDOM >|/dev/fd/247 # Listing RANDOM would draw a number.
    while IFS= builtin read -r __sw_name; do builtin declare -p "$__sw_name"; done </dev/fd/244
  fi
  builtin printf '\0'
  builtin alias -p; builtin printf '\0'
  builtin set +o; builtin shopt -p; builtin umask -p; builtin enable -a; builtin complete -p; builtin printf '\0'
  builtin trap -p; builtin printf '\0'
  builtin jobs -r; builtin jobs -s; builtin printf '\0'
  [[ $# == 0 ]] || builtin printf "''%q " "$@"; builtin printf '\0' # Bash 3.2 leaves a first ~ bare.
  builtin dirs -l -p; builtin printf '\0'
  builtin ulimit -Sa; builtin printf '\0'
  builtin ulimit -Ha; builtin printf '\0%s\0' "${PATH-}"
  builtin hash -l; builtin printf '\0'
  builtin declare -F >|/dev/fd/247
  while IFS=' ' builtin read -r __sw_name __sw_name __sw_name; do
    builtin printf '%s\0' "$__sw_name"
    builtin declare -f -- "$__sw_name"; builtin printf '\0'
  done </dev/fd/244
  builtin declare -F; builtin printf '\0end'
} >|/dev/fd/246

# Reports for unlisted.py. The descriptors are found before any redirection, which would take one.
__sw_unlisted() {
  builtin local __sw_fd __sw_open= __sw_past=
  for ((__sw_fd = 3; __sw_fd < 240; __sw_fd++)); do
    [[ ! -e /dev/fd/$__sw_fd ]] || __sw_open+=" $__sw_fd"
  done
  builtin history 1 >|/dev/fd/247
  builtin read -rd '' __sw_past </dev/fd/244
  builtin printf '%s\0' "$__sw_open" "${SECONDS-}" "$!" "${__sw_past:+yes}" >&243
}

# Bash keeps an ended job's status for a later `wait`, except in POSIX mode. A disowned job has none.
__sw_last_job() {
  [[ ! -o posix ]] && ! builtin kill -0 $! || builtin return 0
  builtin wait $!
  builtin local __sw_status=$?
  [[ $__sw_status == 127 ]] || builtin printf '%s\0' "$__sw_status" >&243
}

__sw_draw() {
  builtin printf '%s\0' "$RANDOM" "$RANDOM" "$RANDOM" "$RANDOM" >&243
}

# Bash 3.2 gives 0 when an unset variable ends it, if there is an EXIT trap.
__sw_at_end() {
  __sw_was=$BASH_VERSINFO:$?:$1
  builtin shift
  [[ ${BASHPID-$$} == "$$" ]] || builtin return 0
  __sw_keep "$@"
  [[ $__sw_was != 3:0:* || $__sw_was == *'builtin exit'* || $__sw_was == *'command exit'* ]] || builtin exit 1
}

__sw_keep() {
  __sw_end_strict_mode "$-"
  builtin set +euxv
  builtin trap - ERR DEBUG RETURN
  builtin shopt -s expand_aliases # Bash 4 turns it off on its way out.
  __sw_running=
  __sw_dump "$@"
}

__sw_running= __sw_stopped= __sw_at_exit= __sw_flags= __sw_options=
builtin trap -- "$__sw_on_interrupt" INT
# Bash may run the trap for INT in the midst of collecting a child, which is no place to return from.
builtin trap -- "$__sw_on_interrupt; $__sw_leave" URG
# The KILL trap never runs, but bash prints no notice for a job that a trapped signal has ended.
builtin trap -- : KILL
builtin trap -- '{ __sw_at_end "$BASH_COMMAND" "$@"; } >/dev/null 2>&1' EXIT
