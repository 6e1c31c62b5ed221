# shellcheck shell=bash
# Functions that the scripts in this folder and .ci/run share.

# Usage: timed LABEL COMMAND...
timed() {
  local started=$SECONDS
  "${@:2}"
  printf '== %s took %d min %02d s\n' "$1" $(((SECONDS - started) / 60)) $(((SECONDS - started) % 60))
}

# Usage: run_parts "ALL THE PARTS" [PART...]
# Calls the function part_NAME for each part that is named, or for all of them if none is.
run_parts() {
  local all=$1 part
  shift
  # shellcheck disable=SC2086 # The list is split into its words on purpose.
  (($#)) || set -- $all
  for part; do
    if [[ $(type -t "part_$part") != function ]]; then
      echo "usage: $0 [PART...], where the parts are: $all" >&2
      exit 2
    fi
  done
  for part; do timed "${0##*/} $part" "part_$part"; done
}
