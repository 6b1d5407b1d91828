#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The library exports what its headers declare, and the UAPI's structs stay as they are, on every
# architecture. After adding a struct, or a field at the end of one, run this with --record.
set -o pipefail
# shellcheck source=tests/common/tap.sh
. tests/common/tap.sh
tools/need pahole gcc-{aarch64,i686}-linux-gnu libc6-dev-{arm64,i386}-cross || exit
RECORD=tests/install/uapi.layout
export LC_ALL=C

# declared HEADER...
declared() {
	printf '#include "%s"\n' "$@" | gcc -I. -x c -fsyntax-only -aux-info "$scratch/declared" - &&
		sed -n 's/^[^(]* extern [^(]*\b\(tm_[a-z0-9_]*\) (.*/\1/p' "$scratch/declared" | sort
}

# A symbol without a version keeps its bare name, and so shows as a difference.
exported() {
	nm -Dj --defined-only "$BUILD/libtm.so" | grep -v ^LIBTM_ |
		sed '/@@LIBTM_/!s/$/ has no version/; s/@@.*//' | sort
}

symbols_agree() {
	declared "$@" >"$scratch/headers" && exported | diff "$scratch/headers" -
}

# layout COMPILER HEADER: a line for each field with its offset and size, and for each struct.
layout() {
	"$1" -g -fno-eliminate-unused-debug-types -x c -c "$2" -o "$scratch/uapi.o" &&
		pahole --prefix_filter=tm_ --suppress_aligned_attribute "$scratch/uapi.o" | awk '
			/^struct / { name = $2 }
			/; +\/\*/ { field = $0; sub(/(\[.*)?;.*/, "", field); sub(/.* /, "", field)
				    print name "." field, $(NF - 2), $(NF - 1) }
			/\/\* size: / { print name, $3 + 0 }'
}

layout_agrees() {
	layout "$@" | diff <(grep -v '^#' $RECORD) -
}

if [ "$1" = --record ]; then
	{
		echo '# SPDX-License-Identifier: GPL-2.0-only'
		echo '# STRUCT.FIELD OFFSET SIZE, and STRUCT SIZE. See abi.sh.'
		layout gcc uapi/tm.h
	} >$RECORD
	exit
fi

echo 'int tm_missing(void);' >"$scratch/more.h"
sed 's/__u32 features;/__u64 features;/' uapi/tm.h >"$scratch/changed.h"

check 'the exported symbols are those of the headers' symbols_agree libtm/*.h
check 'a call that is not exported shows' ends_with 1 '< tm_missing' symbols_agree libtm/*.h "$scratch/more.h"
check 'a call that is not declared shows' ends_with 1 '> tm_tensor_create' symbols_agree libtm/core.h
for compiler in gcc {aarch64,i686}-linux-gnu-gcc; do
	check "the UAPI has its recorded layout with $compiler" layout_agrees "$compiler" uapi/tm.h
done
check 'a changed field shows' ends_with 1 tm_ioc_info.features layout_agrees gcc "$scratch/changed.h"
finish
