#!/bin/bash
# The main job, start to end: starts autotuned, tunes some products and convolutions, runs them from
# a C program, and exports a map. Without a GPU, it serves lookups from the shipped map instead.
set -euo pipefail

usage="Usage: ${0##*/} [--small] [DIR[:DIR]]

Shows autotuned at work, with a daemon and a store of its own. It tunes and runs some products and
convolutions or, without a GPU, serves lookups from the shipped map. DIR has the CUDA libraries to
use, such as a Python environment; the default is the system's.

Flags:
  --small  [\$ATDB_DEMO_SMALL]
        Tune two toy problems, as a quick check.

Example:
  ${0##*/} ~/project/.venv"

small=${ATDB_DEMO_SMALL:-off}
[[ ${1-} == --small ]] && small=on && shift
[[ ${1-} == --help ]] && echo "$usage" && exit
[[ $# -gt 1 || ${1-} == -* ]] && echo "$usage" >&2 && exit 2
case ${small,,} in
1 | on | true | yes) small=true ;;
0 | off | false | no) small=false ;;
*) echo "${0##*/}: ATDB_DEMO_SMALL: ${small@Q} is neither on nor off (or 1 or 0)" >&2 && exit 2 ;;
esac
libs=(${1:+--libs "$1"})

here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
if [[ -d $here/bin ]]; then # a bundle
    built=$here data=$here/bench
elif [[ -x $here/autotuned ]]; then # installed
    built=$(dirname "$here") data=$built/share/autotuned
else
    built=${BUILD:-$here/../../build} data=$(realpath "$here/../../bench")
fi
PATH=$built/bin:$built/examples:$work:$PATH
daemon=

# The user's settings are for their own daemon.
for name in "${!ATDB_@}" "${!AUTOTUNED_@}"; do
    [[ $name == ATDB_CACHE_DIR ]] || unset "$name"
done

finish() {
    local status=$?
    if [[ $daemon ]]; then
        kill "$daemon" 2>/dev/null || true
        wait "$daemon" || status=1
        ((status == 0)) || { echo "The end of autotuned's log:" && tail "$work/log"; } >&2
    fi
    rm -rf "$work"
    exit "$status"
}
trap finish EXIT

step() {
    printf '\n== %s\n' "$*"
}

show() {
    echo "\$ ${*@Q}" | sed -E "s|'([[:alnum:]_./:-]+)'|\1|g"
    "$@"
}

# field NAME: that member of each JSON line on standard input.
field() {
    sed -nE "s/.*\"$1\": ?(\"([^\"]*)\"|([0-9]+)).*/\2\3/p"
}

# library NAME MEMBER: what `atdb doctor` said of it.
library() {
    grep "\"$1\"" "$work/doctor" | field "$2"
}

# Any user may ask over TCP; only the socket lets us import.
start_daemon() {
    step "Starting autotuned, with its store in $work"
    autotuned --db "$work/db" --listen 127.0.0.1:0 --listen "unix:$work/socket" "$@" 2>"$work/log" &
    daemon=$!
    export ATDB_SERVER=unix:$work/socket
    until atdb devices &>/dev/null; do
        kill -0 "$daemon" 2>/dev/null
        sleep 0.1
    done
    url=$(grep -om1 'http://127[0-9.:]*' "$work/log")
    echo "It listens on $url and $ATDB_SERVER"
}

# rows LIST NAME...: the header and those rows of a shipped problem list.
rows() {
    local IFS='|'
    grep -E "^(name|${*:2})," "$data/workloads/$1"
}

# Writes two problem lists, and sets run_tuned's arguments to one problem of each.
choose_problems() {
    if $small; then
        { rows gemm.csv name && echo toy,N,N,32,32,32,bf16; } >"$work/products.csv"
        { rows conv_resnet50.csv name && echo toy,fwd,2,8,6,6,8,3,3,1,1,1,1,nhwc,bf16; } \
            >"$work/convolutions.csv"
        sizes=(32 2 8 6)
    else
        rows gemm.csv square_1024 lora_wgrad decode_qkv_n_200 >"$work/products.csv"
        rows conv_resnet50.csv resnet50_3 resnet50_7 >"$work/convolutions.csv"
        sizes=(1024 128 64 56)
    fi
}

# provide PROGRAM SOURCE FLAG...: an installation has the examples only as source.
provide() {
    [[ -x $built/examples/$1 ]] && return
    cc -o "$work/$1" "$data/examples/$2" -I"$built/include" -L"$built/lib" \
        -Xlinker -rpath="$built/lib" -latdb "${@:3}" 2>"$work/errors" && return
    echo "Left out, since $data/examples/$2 does not compile here:"
    head -n 3 "$work/errors"
    return 1
}

# run_tuned is linked to the vendors' libraries, as a user's program is, so the loader must find
# those that the daemon tuned with.
run_example() {
    local name file program path='' flags=(-lm)
    program=run_tuned_cuda$(library cuBLASLt version | cut -d. -f1)
    for name in cuBLASLt cuDNN cudart NVRTC; do
        file=$(library "$name" path)
        path+=${path:+:}${file%/*}
        flags+=("$file" -isystem "${file%/*}/../include")
    done
    provide "$program" run_tuned.c "${flags[@]}" -idirafter "${CUDA_HOME:-/usr/local/cuda}/include" ||
        return 0
    LD_LIBRARY_PATH=$path${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ATDB_SERVER=$url \
        show "$program" "${sizes[@]}"
}

with_gpu() {
    start_daemon "${libs[@]}"
    step "Tuning products with cuBLASLt and convolutions with cuDNN"
    show atdb tune --budget 3s --share-gpu "$work/products.csv"
    show atdb tune --budget 3s --share-gpu "$work/convolutions.csv"
    step "What is stored"
    show atdb list
    step "A C program looks two of them up over HTTP, and runs them"
    run_example
    step "A map carries the results to other hosts"
    show atdb export "$work/demo.atdb"
}

without_gpu() {
    local held device cublaslt cudnn list
    start_daemon --gpus none
    step "Importing the map"
    show atdb import "$data/maps/h100.atdb"
    show atdb devices
    held=$(atdb devices --json)
    device=$(field device <<<"$held")
    cublaslt=$(field cublaslt_version <<<"$held")
    cudnn=$(field cudnn_version <<<"$held")
    step "Looking up products and convolutions"
    for list in products convolutions; do
        show atdb --server "$url" lookup --strict --device "$device" --cublaslt "$cublaslt" \
            --cudnn "$cudnn" "$work/$list.csv"
    done
    step "The same from a C program"
    provide lookup lookup.c || return 0
    ATDB_SERVER=$url show lookup "$device" "$cublaslt" "$cudnn"
}

atdb doctor --json "${libs[@]}" >"$work/doctor"
if atdb doctor --strict "${libs[@]}" &>"$work/advice"; then
    echo "Tuning on $(field device <"$work/doctor" | sed -n 1p)"
    choose_problems
    with_gpu
else
    if [[ $(field device <"$work/doctor") ]]; then
        echo "This host has a GPU, but not the libraries to tune with:"
        grep '^\* ' "$work/advice" || true
    else
        echo "This host has no GPU, so nothing will be tuned."
    fi
    echo "The demo serves lookups from the shipped map instead, which was measured on an H100."
    small=false
    choose_problems
    without_gpu
fi
step "Stopping autotuned"
