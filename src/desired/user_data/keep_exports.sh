poolwright_keep_exports() {
  set -- "$?"
  if [[ $BASHPID == "$$" ]]; then export -p >|"$0.exports" || builtin exit 1; fi
  return "$1"
}
# The commands may replace the trap, so exit keeps them too. "&& :" passes the last status on without tripping errexit.
exit() { poolwright_keep_exports && :; builtin exit "$@"; }
trap "poolwright_keep_exports && :" EXIT
poolwright_keep_exports
source "$0"
exit
