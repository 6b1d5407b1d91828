/* SPDX-License-Identifier: GPL-2.0-only */
/* Conversion as docs/conversion.md defines it, an element at a time, sharing no code with libtm. */
#ifndef TESTS_CONVERT_REFERENCE_H
#define TESTS_CONVERT_REFERENCE_H

#include <libtm/convert.h>

/* The bits of one value in another type, with no arithmetic between. */
uint64_t reference_cast(enum tm_type from, uint64_t bits, enum tm_type to);

/* Where an element starts, in bits. */
uint64_t reference_position(const struct tm_desc *desc, const int64_t *index);

/* Steps to the next index of the shape. False after the last. */
bool reference_next_index(const struct tm_desc *desc, int64_t *index);

uint64_t reference_get(enum tm_type type, const void *data, uint64_t position);
void reference_put(enum tm_type type, void *data, uint64_t position, uint64_t bits);

/* `opts` may be NULL. */
void reference_convert(const struct tm_desc *src_desc, const void *src,
		       const struct tm_desc *dst_desc, void *dst,
		       const struct tm_convert_opts *opts);

#endif
