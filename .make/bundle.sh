#!/bin/bash
# bundle.sh BUILD FILE...: copies the built files, the data, and every shared library that they need
# but glibc's and the vendors', into BUILD/bundle.
#
# libatdb brings its libraries into a job, where the loader would hand them to anything that asks
# for the same soname. So ours are renamed (libcurl.so.4 becomes atdb-libcurl.so.4) and kept in
# lib/atdb, which is on no search path.
set -euo pipefail

build=$1
shift
bundle=$build/bundle
private=$bundle/lib/atdb
limit_mib=40
not_ours='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|cudart|cublasLt|cudnn|atdb))\.so'
declare -A taken

# Prints the soname and path of each library to be bundled that the file needs, at any depth.
dependencies() {
    ldd "$1" | awk -v skip="${not_ours//\\./[.]}" '$2 == "=>" && $1 !~ skip { print $1, $3 }'
}

# relink FILE SEARCH_PATH
relink() {
    local needed renames=()
    strip --strip-unneeded "$1"
    for needed in $(patchelf --print-needed "$1"); do
        [[ $needed =~ $not_ours ]] || renames+=(--replace-needed "$needed" "atdb-$needed")
    done
    ((${#renames[@]} == 0)) || patchelf "${renames[@]}" "$1"
    patchelf --set-rpath "$2" "$1"
}

add_library() {
    [[ ${taken[$1]-} ]] && return
    taken[$1]=1
    install -m 644 "$2" "$private/atdb-$1"
    relink "$private/atdb-$1" "\$ORIGIN"
    patchelf --set-soname "atdb-$1" "$private/atdb-$1"
}

add_built() {
    local soname path
    if [[ -L $build/$1 ]]; then
        cp -P "$build/$1" "$bundle/$1"
        add_built "$(dirname "$1")/$(readlink "$build/$1")"
        return
    fi
    install -D "$build/$1" "$bundle/$1"
    relink "$bundle/$1" "\$ORIGIN/../lib/atdb:\$ORIGIN/../lib"
    while read -r soname path; do
        add_library "$soname" "$path"
    done < <(dependencies "$build/$1")
}

rm -rf "$bundle"
mkdir -p "$private" "$bundle/bench" "$bundle/gpu-tests"
for file; do
    add_built "$file"
done
cp -r include "$bundle"
cp -r bench/maps bench/workloads "$bundle/bench"
cp docs/examples/*.c "$bundle/examples"
install docs/examples/demo.sh "$bundle/demo"
install .make/bundle-test-gpu.sh "$bundle/test-gpu"
install .make/run-tests.sh "$bundle/gpu-tests"
install -s "$build/gpu-tests/job" "$bundle/gpu-tests" # it needs only glibc and the vendors' libraries

mib=$(du -sm "$bundle" | cut -f1)
echo "$bundle: $mib MiB"
((mib < limit_mib)) || { echo "bundle: it should be under $limit_mib MiB" >&2 && exit 1; }
