#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# DLPack with real NumPy: Debian's knows only the older form, and conda-forge's has both.
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh
tools/need python3-numpy || exit
current=$(tools/need --conda 'numpy>=2.1') || exit

check "the older form, with Debian's NumPy" /usr/bin/python3 tests/runtimes/dlpack.py legacy
check 'the older form, with a current NumPy' "$current/bin/python" tests/runtimes/dlpack.py legacy
check 'the versioned form' "$current/bin/python" tests/runtimes/dlpack.py versioned
finish
