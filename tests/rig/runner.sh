#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# tests/run counts right, and fails each kind of bad test.
set -u
. tests/common/tap.sh

tree=$scratch/tree
mkdir -p "$tree"/tests/cli
cp -r tests/{run,suite,rig} "$tree/tests"
echo 'all test-helpers:' >"$tree/Makefile"
printf 'guest, host !arm64: needs luck\nhost arm64, !host: needs care\n' >"$tree/tests/cli/a.skips"

# Runs a test whose script is $1.
run() {
	printf '#!/bin/sh\n%s\n' "$1" >"$tree/tests/cli/case.sh"
	chmod +x "$tree/tests/cli/case.sh"
	BUILD=build "$tree/tests/run" native "${@:2}"
}

leaks_fail() {
	gcc -I. -isystem "$(tests/vm/fetch kernel-tools)/tools/testing/selftests" -O2 \
		-fsanitize=address -o "$scratch/leaky" tests/rig/faulty/program.c tests/common/harness.c &&
		ends_with 1 "pass:1 fail:2" "$scratch/leaky"
}

check "a pass and an expected skip" ends_with 0 "1 passed, 0 failed, 1 skipped" \
	run 'echo 1..2; echo ok 1 a; echo "ok 2 b # SKIP needs luck"'
check "a skip that is expected elsewhere" ends_with 1 "not expected here" \
	run 'echo 1..1; echo "ok 1 a # SKIP needs care"'
check "a failure with status 0" ends_with 1 "1 passed, 1 failed, 0 skipped" \
	run 'echo 1..2; echo ok 1 a; echo not ok 2 b'
check "a crash after the last test" ends_with 1 "status 139" run 'echo 1..1; echo ok 1; kill -SEGV $$'
check "fewer tests than planned" ends_with 1 "ran 1 tests of 2" run 'echo 1..2; echo ok 1 a'
check "no tests" ends_with 1 "ran 0 tests" run 'echo 1..0'
check "a pattern that matches nothing" ends_with 2 "lib/typo" run true --tests lib/typo
echo 'all: missing' >"$tree/Makefile"
check "a failed build" ends_with 1 "the build failed" run 'echo 1..1; echo ok 1'
check "a leak in a harness test" leaks_fail
finish
