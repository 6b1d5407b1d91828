#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tmctl info, check and stat with the module. stat.c tests what stat counts.
set -u
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh
tmctl=${BUILD:-build}/tmctl

# prints FILE PATTERN...
prints() {
	cat "$scratch/$1"
	for pattern in "${@:2}"; do grep -qE -- "$pattern" "$scratch/$1" || return; done
}

keep() { "$tmctl" "${@:2}" >"$scratch/$1"; }

timed=' +64 KiB( +[0-9.]+){4}$'
check 'info runs' keep info info
check 'check passes' keep check check --size 64K
check 'check passes for a device' keep device check --size 64K --device "$TM_TEST_EDU" --address-bits 32
check 'info shows the module and its limits' prints info '^Default +tm$' 'tm +export, .*bus-addresses' \
	'^This user +bytes .* of [0-9.]+ [MG]iB'
if grep -qE '^CmaTotal: +[1-9]' /proc/meminfo; then
	check 'info finds CMA' prints info '^Contiguous +from CMA'
else
	check 'info says how to get CMA' prints info 'cma=SIZE'
fi
check 'check times each kind' prints check "^default$timed" "^below 4 GiB$timed" "^contiguous$timed" \
	"^write-combined$timed"
check 'check describes the device' prints device "^contiguous$timed" '32 address bits, coherent'
if [ -e /dev/dma_heap/system ]; then
	check 'info lists heaps' prints info ' system$'
	check 'check times heaps' prints check "^heap system$timed"
fi
if [ -e /sys/firmware/devicetree/base/tm-npu ]; then
	check 'info lists regions' prints info 'npu: reusable, 0 B of 64 MiB' 'fpga: no-map'
	check 'check times regions' prints device "^region npu$timed" "^region fpga$timed"
fi
check 'check names a missing device' ends_with 1 'no device is called npu' "$tmctl" check --device npu
check 'stat prints a table' ends_with 0 QUARANTINED "$tmctl" stat
check 'a release that finds nothing fails' ends_with 1 'nothing is quarantined' "$tmctl" stat --release npu
finish
