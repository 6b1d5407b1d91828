/* SPDX-License-Identifier: MIT */
/* Structs that begin with `size_t struct_size`, from callers older or newer than the library. */
#ifndef LIBTM_BASE_SIZED_H
#define LIBTM_BASE_SIZED_H

#include <string.h>

#include "libtm/base/util.h"

int tmi_sized_read_other(void *ours, size_t our_size, const void *theirs);
int tmi_sized_write_other(void *theirs, const void *ours, size_t our_size);

static inline int tmi_sized_read_bytes(void *ours, size_t our_size, const void *theirs)
{
	if (!theirs)
		memset(ours, 0, our_size);
	else if (likely(*(const size_t *)theirs == our_size))
		memcpy(ours, theirs, our_size);
	else
		return tmi_sized_read_other(ours, our_size, theirs);
	return 0;
}

static inline int tmi_sized_write_bytes(void *theirs, const void *ours, size_t our_size)
{
	if (unlikely(!theirs || *(const size_t *)theirs != our_size))
		return tmi_sized_write_other(theirs, ours, our_size);
	memcpy(theirs, ours, our_size);
	*(size_t *)theirs = our_size;
	return 0;
}

/* Fields that the caller lacks read as zero; a set field that we lack is -E2BIG. NULL is zeros. */
#define tmi_sized_read(ours, theirs) \
	tmi_sized_read_bytes(ours, sizeof(*(ours)), 1 ? (theirs) : (ours))

/* The same, but a struct of our own size is read where it is. Else `*theirs` is set to `spare`. */
#define tmi_sized_borrow(spare, theirs)                                       \
	({                                                                    \
		const __typeof__(*(spare)) *const given_ = *(theirs);         \
		likely(given_ && given_->struct_size == sizeof(*given_)) ?    \
			0 :                                                   \
			(*(theirs) = (spare), tmi_sized_read(spare, given_)); \
	})

/* Fills the caller's struct as far as its struct_size goes. */
#define tmi_sized_write(theirs, ours) \
	tmi_sized_write_bytes(theirs, 1 ? (ours) : (theirs), sizeof(*(ours)))

#endif
