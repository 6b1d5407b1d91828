#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Files pass both ways between libtm and conda-forge's safetensors and NumPy.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

python=$(tools/need --conda safetensors numpy ml_dtypes)/bin/python || exit
programs=$(realpath "$BUILD") tests=$PWD/tests
cd "$scratch" || exit

for name in both_ways no_tensors extraction; do
	check "safetensors: $name" "$python" "$tests/files/models.py" "$programs" $name
done
for name in types shapes; do
	check "the newest NumPy: $name" "$python" "$tests/cli/arrays.py" "$programs/tmctl" $name
done
finish
