#!/bin/bash
# kernels.sh OUT LIBS LIST...: tunes each problem list into an empty store, then has a fresh process
# time the winners against the library's first pick. Leaves in OUT the map, the stored records as
# JSON, and one CSV of times for each list. $BUILD is the build or bundle to use. $EARLIER may name
# the map of another run, whose winners are then timed too.
set -euo pipefail
(($# >= 3)) || { echo "usage: $0 OUT LIBS LIST..." >&2 && exit 2; }
out=$1 libs=$2
shift 2
built=${BUILD:-$(dirname "$(realpath "$0")")/../build}
PATH=$built/bin:$built/bench:$PATH
work=$(mktemp -d)
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -rf "$work"' EXIT

# serve NAME FLAG...
serve() {
    autotuned --db "$work/$1" --listen "unix:$work/$1.socket" "${@:2}" 2>>"$work/log" &
    daemons+=($!)
    until atdb --server "unix:$work/$1.socket" devices &>/dev/null; do
        kill -0 $! 2>/dev/null || { cat "$work/log" >&2 && exit 1; }
        sleep 0.1
    done
}

serve tuning --libs "$libs" --gpus 0
export ATDB_SERVER=unix:$work/tuning.socket
if [[ ${EARLIER-} ]]; then
    serve earlier --gpus none
    export EARLIER_SERVER=unix:$work/earlier.socket
    atdb --server "$EARLIER_SERVER" import --trust-plans "$EARLIER" >/dev/null
fi

mkdir -p "$out"
for list; do
    name=$(basename "${list%.*}")
    SECONDS=0
    atdb tune "$list" >"$work/table" || { cat "$work/table" "$work/log" >&2 && exit 1; }
    echo "== $name: tuned in $SECONDS s"
    atdb export "$out/map.atdb" >/dev/null
    atdb list --json >"$out/records.jsonl"
    speedup "$list" "$libs" >"$out/$name.csv"
done
