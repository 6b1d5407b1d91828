#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# libtm and tmctl build without libdrm, and cameras are still there.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

cp -a "$BUILD/obj" "$scratch/" || exit
has() { nm -D "$scratch/libtm.so" | grep -q "$1"; }
lacks_libdrm() { ! has ' drm' && ! readelf -d "$scratch"/{libtm.so,tmctl} | grep libdrm; }

check 'it builds' make -s BUILD="$scratch" WITH_DRM=0
check 'nothing needs libdrm' lacks_libdrm
check 'cameras are there' has tm_camera_start
check 'it builds with libdrm again' make -s BUILD="$scratch" WITH_DRM=1
check 'displays are back' has tm_display_show
finish
