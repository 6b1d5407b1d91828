# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh

# A user's make has none of the test run's settings.
unset MAKEFLAGS MAKELEVEL BUILD VARIANT WERROR
export MAKEFLAGS
MAKEFLAGS=-j$(nproc)

# clone FOLDER: clones this tree by a git URL, with any changes that are not yet committed.
clone() {
	local git=(git -c user.name=tm -c user.email=tm@localhost -c commit.gpgsign=false
		--git-dir="$scratch/tm.git" --work-tree=.)
	git init -q --bare "$scratch/tm.git" && "${git[@]}" add -A && "${git[@]}" commit -qnm tm &&
		git clone -q "file://$scratch/tm.git" "$1"
}
