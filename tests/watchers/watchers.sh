#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# AddressSanitizer and Valgrind see misuse of a block, through the ordinary shared library.
set -euo pipefail

tools/need valgrind >&2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
build=(gcc -g -I. tests/watchers/misuse.c "-L$BUILD" -ltm "-Wl,-rpath,$(realpath "$BUILD")")
"${build[@]}" -o "$scratch/plain"
"${build[@]}" -fsanitize=address -o "$scratch/asan"

count=0
# check STATUS WORDS COMMAND...
check() {
	local status=0 result=ok
	"${@:3}" 2>"$scratch/log" || status=$?
	if [ "$status" != "$1" ] || [[ $(<"$scratch/log") != *"$2"* ]]; then
		result="not ok"
		sed 's/^/# /' "$scratch/log"
	fi
	echo "$result $((++count)) ${3##*/} ${*: -2}"
}

# Valgrind's search for leaks must not read the arena's reserve, which is larger than RAM.
search_is_small() {
	local bytes
	bytes=$(valgrind -v "$scratch/plain" none 64 2>&1 | sed -n 's/.*Checked \(.*\) bytes/\1/p')
	[ "${bytes//,/}" -lt $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE))) ]
}

echo 1..19
check 0 "" search_is_small in Valgrind
valgrind=(valgrind -q --leak-check=no --error-exitcode=9 "$scratch/plain")
for size in 64 5523 1048576; do
	check 0 "" "$scratch/asan" none "$size"
	check 0 "" "${valgrind[@]}" none "$size"
	for misuse in overflow after-free; do
		check 1 "WRITE of size 1" "$scratch/asan" "$misuse" "$size"
		check 9 "Invalid write of size 1" "${valgrind[@]}" "$misuse" "$size"
	done
done
