#!/bin/bash
# install.sh install BUILD | uninstall: under $DESTDIR$PREFIX.
#
# Each file and folder that an installation makes is listed in it. So it can be removed without
# its build, and a later release leaves none of an earlier one's files behind.
set -euo pipefail
umask 022

fail() {
    echo "$mode: $*" >&2
    exit 1
}

# Make passes a ~ on as it is, and a relative path means nothing once installed.
absolute() {
    local path=$1
    [[ $path/ != \~/* ]] || path=$HOME${path:1}
    realpath --canonicalize-missing --no-symlinks -- "$path"
}

# Removes what standard input lists. A folder goes only if it is empty.
remove() {
    local entry
    while read -r entry; do
        if [[ $entry != */ ]]; then
            rm -f -- "$root/$entry"
        elif [[ -d $root/$entry && ! -L $root/${entry%/} ]]; then
            rmdir --ignore-fail-on-non-empty -- "$root/$entry"
        fi
    done < <(LC_ALL=C sort -ru)
}

# Of the staged folders, those that are new or were ours before; and then all staged files.
entries() {
    local folder
    while read -r folder; do
        if [[ ! -e $root/$folder ]] || grep -qxF -- "$folder" <<<"$before"; then
            echo "$folder"
        fi
    done < <(find "$staged" -mindepth 1 -type d -printf '%P/\n')
    find "$staged" ! -type d -printf '%P\n'
}

# A file is replaced, never rewritten, since a running job may have it mapped. The list goes first,
# so that an installation that fails part way can be removed too.
install_all() {
    local now entry
    staged=$(mktemp -d)
    trap 'rm -rf "$staged"' EXIT
    "$(dirname "$0")/stage.sh" "$1" "$prefix" "$staged"
    touch "$staged/$list"
    now=$(entries | LC_ALL=C sort)
    mkdir -p -- "$root/$(dirname "$list")" || fail "cannot write to $root; use sudo, or PREFIX=DIR"
    printf '%s\n' "$now" ${before:+"$before"} >"$root/$list"
    while read -r entry; do
        if [[ $entry == */ ]]; then
            mkdir -p -- "$root/$entry"
        elif [[ $entry != "$list" ]]; then
            cp -PT --remove-destination -- "$staged/$entry" "$root/$entry"
        fi
    done <<<"$now"
    { grep -vxF -- "$now" "$root/$list" || true; } | remove
    echo "$now" >"$root/$list"
    echo "Installed in $root"
}

uninstall_all() {
    [[ $before ]] || fail "nothing is installed in $root; give the PREFIX and DESTDIR of \`make install\`"
    grep -vxF -- "$list" <<<"$before" | remove
    grep -xE -- "$list|.*/" <<<"$before" | remove
    echo "Removed from $root"
}

mode=$1
[[ $PREFIX ]] || fail "PREFIX is empty"
prefix=$(absolute "$PREFIX")
root=${DESTDIR:+$(absolute "$DESTDIR")}$prefix
list=share/autotuned/installed-files
before=$(cat -- "$root/$list" 2>/dev/null || true)

"${mode}_all" "${@:2}"
if ((EUID == 0)) && [[ $root == /usr || $root == /usr/local ]]; then
    PATH=$PATH:/sbin ldconfig
fi
