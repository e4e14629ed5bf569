#!/bin/bash
# The commands that the manual's examples find in their scene, chosen by the name it is run under.
set -eu

case ${0##*/} in
autotuned) # as if the reader had left it running in another terminal
    log=$SCENE/example-$$.log
    exec 3>"$log"
    flock 3
    PATH=$REAL_PATH "$REAL_BUILD/bin/autotuned" "$@" >&3 2>&3 3>&- &
    until grep -q ' is ready' "$log"; do
        if ! kill -0 $! 2>/dev/null; then
            cat "$log"
            wait $!
            exit
        fi
        sleep 0.02
    done
    ;;
cc)
    read -ra compiler <<<"$REAL_CC"
    PATH=$REAL_PATH exec "${compiler[@]}" "$@" -L"$SCENE/tools"
    ;;
pkg-config) echo "-I$SCENE/include -L$SCENE/build/lib -latdb" ;;
python) exec "$REAL_PYTHON" "$@" ;;
# The other host, the allocation and the ranks are all here.
ssh) exec "${@:2}" ;;
srun) exec "$@" ;;
torchrun) exec python "${@:3}" ;;
*)
    echo "an example cannot run ${0##*/} here; mark its block as tests/manual/pages.py says" >&2
    exit 1
    ;;
esac
