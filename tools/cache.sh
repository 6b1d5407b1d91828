# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For scripts that keep downloads and builds outside the tree, shared by every checkout.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/tm
# An ordinary user's path lacks depmod and mke2fs.
PATH+=:/usr/sbin:/sbin

say() {
	echo "tm: $*" >&2
}

die() {
	say "$@"
	exit 1
}

# A short name for what is on standard input.
digest() {
	md5sum | cut -c1-8
}

# cached NAME COMMAND...: prints the cache's folder NAME, after running COMMAND in it if no
# earlier run has finished. Other callers wait meanwhile. Call it under `set -e`.
cached() {
	local folder=$CACHE/$1
	shift
	if [ ! -e "$folder/.complete" ]; then
		mkdir -p "$CACHE"
		(
			flock -n 9 || { say "waiting for another process to finish $folder" && flock 9; }
			[ ! -e "$folder/.complete" ] || exit 0
			rm -rf "$folder"
			mkdir "$folder"
			cd "$folder" || exit
			"$@" >&2 </dev/null 9>&-
			touch "$folder/.complete"
		) 9>"$folder.lock"
	fi
	echo "$folder"
}

# Without this, `folder=$(cached ...)` would mark a failed build as complete.
shopt -s inherit_errexit
