#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# libtm builds and works without liburing and jansson, and gets them back when asked.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

# Objects that do not depend on the options need not be compiled again.
minimal=$scratch/build
mkdir "$minimal" && cp -a "$BUILD/obj" "$minimal/" || exit
build() { make -s BUILD="$minimal" "$@" "$minimal/libtm.so" "$minimal/tests/files/resave"; }
needed() { readelf -d "$minimal/libtm.so" | grep -cE 'NEEDED.*(uring|jansson)'; }
resave() { "$minimal/tests/files/resave" "$scratch/in.npy" "$scratch/$1"; }
copies() { resave out.npy && cmp <(tail -c 4M "$scratch/in.npy") <(tail -c 4M "$scratch/out.npy"); }

/usr/bin/python3 -c 'import numpy, sys; numpy.save(sys.argv[1], numpy.arange(2.0**19))' "$scratch/in.npy"
check 'it builds' build WITH_URING=0 WITH_JSON=0
check 'it needs neither library' test "$(needed)" = 0
check '.npy works' copies
check 'safetensors says what is missing' ends_with 1 'WITH_JSON=0' resave out.safetensors
check 'it builds with both again' build WITH_URING=1 WITH_JSON=1
check 'it needs both' test "$(needed)" = 2
finish
