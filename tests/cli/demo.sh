#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tmctl demo's command line. tests/guest/demo.sh runs it.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh
tmctl=${BUILD:-build}/tmctl

for frames in 0 -1 ten 3x '' 99999999999999999999; do
	check "--frames '$frames' is refused" ends_with 2 'takes a number' "$tmctl" demo --frames "$frames"
done
check 'an argument is refused' ends_with 2 "'now'" "$tmctl" demo now
check 'there is help' ends_with 0 '--frames N' "$tmctl" demo --help
finish
