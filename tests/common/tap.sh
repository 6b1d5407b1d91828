# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# TAP for test scripts: `check` each case, then `finish`. $scratch is a folder for their files.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tap_count=0 tap_status=0

# check NAME COMMAND...: passes if the command does. Its output is shown if not.
check() {
	tap_count=$((tap_count + 1))
	if "${@:2}" >"$scratch/check.log" 2>&1; then
		echo "ok $tap_count $1"
	else
		sed 's/^/# /' "$scratch/check.log"
		echo "not ok $tap_count $1"
		tap_status=1
	fi
}

# ends_with STATUS WORDS COMMAND...: the command has this status and prints these words.
ends_with() {
	local output status=0
	output=$("${@:3}" 2>&1) || status=$?
	printf '%s\nstatus %s\n' "$output" $status
	[[ $status = "$1" && $output = *"$2"* ]]
}

finish() {
	echo "1..$tap_count"
	return $tap_status
}
