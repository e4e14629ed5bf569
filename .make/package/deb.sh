#!/bin/bash
# deb.sh BUILD FOLDER: packs that build as FOLDER/autotuned_VERSION_ARCH.deb. The same commit and
# toolchain give the same bytes.
set -euo pipefail
umask 022

build=$1
mkdir -p "$2"
folder=$(realpath "$2")
here=$(dirname "$0")
version=$("$build/bin/atdb" --version)
version=${version#* }
maintainer="${DEBFULLNAME:-autotuned packaging} <${DEBEMAIL:-autotuned@packaging.invalid}>"
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/autotuned
"$here/stage.sh" "$build" /usr "$tree/usr"
install -D -m 644 server/systemd/autotuned.default "$tree/etc/default/autotuned"
cp -r "$here/debian" "$work"
cd "$work"

sed -i "/^Source:/a Maintainer: ${maintainer//\\/}" debian/control
cat >debian/changelog <<END
autotuned ($version) unstable; urgency=medium

  * Package release $version.

 -- $maintainer  $(date -u -R -d "@$SOURCE_DATE_EPOCH")
END
install -m 644 -t "$tree/usr/share/doc/autotuned" debian/changelog debian/copyright
install -D -m 644 debian/lintian-overrides "$tree/usr/share/lintian/overrides/autotuned"
gzip -9n "$tree"/usr/share/doc/autotuned/changelog "$tree"/usr/share/man/*/*

binaries=("$tree"/usr/{bin/atdb,bin/autotuned,libexec/*,lib/libatdb.so.*.*,lib/libatdb_preload.so})
strip --strip-unneeded --remove-section=.comment --remove-section=.note "${binaries[@]}"

install -D -m 755 -t "$tree/DEBIAN" debian/{postinst,prerm,postrm}
echo /etc/default/autotuned >"$tree/DEBIAN/conffiles"
echo 'activate-noawait ldconfig' >"$tree/DEBIAN/triggers"
soname=$(readlink "$tree/usr/lib/libatdb.so")
echo "libatdb ${soname##*.} autotuned (>= $version)" >"$tree/DEBIAN/shlibs"
(cd "$tree" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)

dpkg-gensymbols -q -P"$tree"
dpkg-shlibdeps "${binaries[@]}"
dpkg-gencontrol -P"$tree"
deb=$folder/autotuned_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group --build "$tree" "$deb" >/dev/null
echo "$deb"
