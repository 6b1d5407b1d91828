#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tmctl convert, on what NumPy writes and into what it reads.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

tmctl=$(realpath "$BUILD/tmctl") arrays=$PWD/tests/cli/arrays.py
cd "$scratch" || exit
numpy() { /usr/bin/python3 "$arrays" "$tmctl" "$1"; }
convert() { "$tmctl" convert "$@"; }

check 'every type, byte order and axis order, bit for bit' numpy types
check 'every header version, with 0-d and empty arrays' numpy shapes
check 'large arrays' numpy large
check 'layouts' numpy layouts
check 'rounding and saturation' numpy values
numpy samples

copies() { convert good.npy copy.npy && cmp good.npy copy.npy; }
check 'a small file is written just as NumPy writes it' copies
in_place() {
	convert copy.npy copy.npy --from HWC --to CHW && ! cmp good.npy copy.npy &&
		convert copy.npy copy.npy --from CHW --to HWC && cmp good.npy copy.npy
}
check 'a file can replace itself' in_place
by_safetensors() {
	convert good.npy one.safetensors --tensor w && convert one.safetensors back.npy --tensor w &&
		cmp good.npy back.npy
}
check 'to safetensors and back' by_safetensors
check 'JSON' ends_with 0 '"bytes": 12000' convert good.npy out.npy --dtype f16 --json

# refuses STATUS WORDS IN [OPTION]...: and leaves the old output, and nothing else.
refuses() {
	rm -rf kept && mkdir kept && echo old >kept/out.npy &&
		ends_with "$1" "$2" convert "$3" kept/out.npy "${@:4}" &&
		[ "$(ls -A kept)" = out.npy ] && [ "$(cat kept/out.npy)" = old ]
}
head -c -1 good.npy >short.npy
head -c 40 good.npy >shorter.npy
cat good.npy good.npy >twice.npy
: >empty.npy
check 'truncated data' refuses 1 'short.npy: it is truncated' short.npy
check 'a truncated header' refuses 1 'the header needs 128 bytes' shorter.npy
check 'an empty file' refuses 1 'truncated' empty.npy
check 'two arrays in a row' refuses 1 'bytes follow' twice.npy
check 'a missing file' refuses 1 'No such file' absent.npy
check 'complex numbers' refuses 1 'complex numbers' complex.npy
check 'objects' refuses 1 'Python objects' objects.npy
check 'records' refuses 1 'records' records.npy
check 'strings' refuses 1 'strings' strings.npy
check 'an archive' refuses 1 'unzip' archive.npz
check 'a missing tensor' refuses 1 "no tensor called 'x'" one.safetensors --tensor x
check 'a type that NumPy lacks' refuses 1 'NumPy has no bf16' good.npy --dtype bf16
check 'a 4-bit type' refuses 1 'can hold i4' good.npy --dtype i4
check 'an unknown type' refuses 2 'use one of' good.npy --dtype real
check 'the wrong rank' refuses 1 'the shape is 20x30x10' good.npy --from NHWC --to NCHW
check 'other axes' refuses 2 'different axes' good.npy --from HWC --to NCW
check '--to alone' refuses 2 'go together' good.npy --to CHW
# Without the module, the tensor's memfd meets the limit before the output does.
with_small_files() (ulimit -f 8 && trap '' XFSZ && "$@")
check 'a limit on file size' with_small_files refuses 1 'ulimit -f' good.npy
check 'standard output' ends_with 2 'standard output' convert good.npy -
finish
