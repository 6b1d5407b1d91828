#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tmctl info, check and stat on any machine. tests/guest/board_tools.sh has the module.
set -u
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh
tmctl=${BUILD:-build}/tmctl

# holds EXPRESSION ARGUMENT...: of r, the command's report.
holds() {
	"$tmctl" "${@:2}" --json | python3 -c "import json, sys; r = json.load(sys.stdin); assert $1, r"
}

check 'info names a backend' ends_with 0 memfd "$tmctl" info
check 'info lists all three, each with capabilities or a reason' holds \
	'[b["name"] for b in r["backends"] if "error" in b or b["capabilities"]] == ["tm", "memfd", "dma-heap"]' info
check 'info says how to get the module' holds 'r["module"] or "/dev/tm" in r["advice"][0]' info
check 'check times default memory' holds \
	'r["kinds"][0]["bytes"] == 1 << 20 and r["kinds"][0]["read_gb_per_s"] > 0' check --size 1M
check 'check explains each kind that is missing' holds \
	'all(k["status"] == "ok" or k["error"] for k in r["kinds"])' check --size 5000
check 'check prints a table' ends_with 0 'Write GB/s' "$tmctl" check --size 64K
check 'a size that is too small' ends_with 2 '4K to 1G' "$tmctl" check --size 1
check 'a width without a device' ends_with 2 'needs --device' "$tmctl" check --address-bits 32
check 'a width that is no number' ends_with 2 '24 to 64' "$tmctl" check --address-bits wide
check 'a release cannot be watched' ends_with 2 'not both' "$tmctl" stat --watch --release all
[ -e /sys/module/tm ] || check 'stat says what to load' ends_with 1 modprobe "$tmctl" stat --watch
for command in info check stat; do
	check "$command has examples" ends_with 0 "tmctl $command --" "$tmctl" $command --help
	check "$command refuses an argument" ends_with 2 "'extra'" "$tmctl" $command extra
	check "$command refuses an unknown option" ends_with 2 --help "$tmctl" $command --what
done
finish
