#!/usr/bin/env bash
# `./run mpi N ARGS`: runs `PROGRAM ARGS` in N processes of this machine. Usage: mpi.sh PROGRAM N ARGS
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"

program=$1 count=${2:-}
[[ $count =~ ^[1-9][0-9]*$ && $# -gt 2 ]] || { echo "Usage: ./run mpi N train ..." >&2 && exit 2; }
shift 2

# mpirun answers a signal by killing the processes. So it gets a session of its own, which Ctrl-C
# does not reach, and ends only if this script is killed. The processes divide the cores themselves.
setsid setpriv --pdeathsig TERM env --default-signal=INT "$(environment "$root/environment.yml")/bin/mpirun" \
  --allow-run-as-root --oversubscribe --bind-to none --stdin none -n "$count" "$program" "$@" &
launcher=$!

pass_on() {
  pkill "-$1" -P "$launcher" || kill "-$1" "$launcher" 2>/dev/null || true
}
for signal in INT TERM HUP USR1; do
  # shellcheck disable=SC2064 # The signal is meant to be expanded now.
  trap "pass_on $signal" "$signal"
done

# A trap ends the wait early.
while true; do
  wait "$launcher" && status=0 || status=$?
  kill -0 "$launcher" 2>/dev/null || exit "$status"
done
