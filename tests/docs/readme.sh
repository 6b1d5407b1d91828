#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The README's loop is the example that the tests run, and the manual's links lead somewhere.
set -euo pipefail
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

loop_is_the_example() {
	sed -n '/^...c$/,/^...$/p' README.md | sed '1d;$d;s/^/\t/;/^\t$/d' >"$scratch/loop"
	[ "$(wc -l <"$scratch/loop")" -gt 10 ] &&
		sed -n '/^static void capture/,/^}/p' docs/examples/capture.c |
		grep -xFf "$scratch/loop" |
		diff "$scratch/loop" -
}

links_resolve() {
	local page link broken=0
	for page in README.md docs/*.md; do
		while read -r link; do
			[ -e "$(dirname "$page")/$link" ] || { echo "$page: $link" && broken=1; }
		done < <(grep -oP '\]\(\K[^)#:]+(?=[)#])' "$page")
	done
	return $broken
}

check "the README's loop is the example's" loop_is_the_example
check "links resolve" links_resolve
finish
