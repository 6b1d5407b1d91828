#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tests/vm/run passes on what a command does, and notices each way in which a guest goes wrong.
set -u
. tests/common/tap.sh

folder="$scratch/a folder, somewhere"
mkdir -p "$scratch"/tree/{tests,kmod,uapi} "$folder"
cp -r tools "$scratch/tree"
cp -r tests/vm "$scratch/tree/tests"
cp tests/rig/faulty/module.c "$scratch/tree/kmod"
printf 'obj-m := tm.o\ntm-y := kmod/module.o\n' >"$scratch/tree/Kbuild"
cd "$folder" || exit
export BUILD=build

guest() {
	"$scratch/tree/tests/vm/run" --kernel 6.1 "$@"
}

fault() {
	guest "${@:2}" -- sh -c "echo $1 >/sys/module/tm/parameters/fault"
}

passes_things_on() {
	local status=0 argument=$'it\'s "$HOME"\n*'
	mkdir shared
	head -c 3000000 /dev/urandom >bytes
	# shellcheck disable=SC2016 # for the guest's shell
	guest --share shared -- sh -c 'sleep 1000 & touch lost shared/kept
		printf %s "$1" >&2; cat bytes; exit 42' sh "$argument" >out 2>err || status=$?
	cat err
	[[ $status = 42 && $(<err) = *"$argument" && -e shared/kept && ! -e lost ]] && cmp bytes out
}

check "output, status, arguments and directory pass unchanged" passes_things_on
check "a kernel warning fails" ends_with 125 commit_fault fault warn
check "a module that will not unload fails" ends_with 125 "will not unload" fault stay
check "a kernel leak fails" ends_with 125 "leaked memory" fault leak --kernel debug --leaks
check "a silent guest fails" ends_with 125 "without reporting" \
	guest -- sh -c 'echo b >/proc/sysrq-trigger'
check "a time-out fails" ends_with 124 "timed out" guest --timeout 1 -- sleep 1000
check "QEMU's refusal fails" ends_with 125 "without reporting" guest --memory lots -- true
check "an unknown kernel is named" ends_with 1 "no kernel '5.4'" guest --kernel 5.4 -- true
echo 'static int unused;' >>"$scratch/tree/kmod/module.c"
check "a compiler warning fails" ends_with 2 "unused" guest -- true
finish
