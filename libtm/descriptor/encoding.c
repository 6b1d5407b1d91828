// SPDX-License-Identifier: MIT
/* The form in which a descriptor leaves the process. docs/descriptors.md lays it out. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/descriptor.h"

#define MAGIC ('t' | 'm' << 8 | 'D' << 16)
#define VERSION 1

enum {
	HAS_SCALES = 1,
	HAS_ZERO_POINTS = 2
};

/* Followed by dims[rank], strides[rank], and the arrays that `arrays` names. */
struct header {
	uint32_t tag; /* MAGIC, and the version in the last byte */
	uint32_t head; /* type, format, rank and gaps */
	uint8_t block, block_axis, quant_axis, arrays;
	uint32_t reserved;
	uint64_t size;
	float scale;
	int32_t zero_point;
} __attribute__((packed, may_alias));

_Static_assert(sizeof(struct header) + sizeof(int64_t[2][TM_MAX_RANK]) == TM_DESC_ENCODED_MAX,
	       "the header has no padding");

static size_t shape_bytes(const struct tm_desc *desc)
{
	return sizeof(int64_t) * (size_t)MAX(desc->rank, 0);
}

/* Of the scales, or of the zero points. */
static uint64_t array_bytes(const struct tm_desc *desc)
{
	/* The limit keeps sums from overflowing, and no buffer is that long. */
	return MIN((uint64_t)desc->dims[desc->quant.axis], 1ULL << 60) * sizeof(float);
}

static inline uint64_t encoded_length(const struct tm_desc *desc, unsigned int arrays)
{
	const uint64_t length = sizeof(struct header) + 2 * shape_bytes(desc);

	if (likely(!arrays))
		return length;
	return length + array_bytes(desc) * (arrays == (HAS_SCALES | HAS_ZERO_POINTS) ? 2 : 1);
}

/* Copies dimensions and strides, which may be unaligned, sooner than calls to memcpy() would. */
static ALWAYS_INLINE void copy_axes(void *to_dims, void *to_strides, const void *dims,
				    const void *strides, int rank)
{
	for_each_axis(axis, rank) {
		const size_t at = axis * sizeof(int64_t);

		memcpy((char *)to_dims + at, (const char *)dims + at, sizeof(int64_t));
		memcpy((char *)to_strides + at, (const char *)strides + at, sizeof(int64_t));
	}
}

static __attribute__((noinline)) int encode_arrays(const struct tm_desc *desc, char *to)
{
	to = mempcpy(to, desc->quant.scales, (size_t)array_bytes(desc));
	if (desc->quant.zero_points)
		memcpy(to, desc->quant.zero_points, (size_t)array_bytes(desc));
	return 0;
}

int tm_desc_encode(const struct tm_desc *desc, void *buffer, size_t capacity, size_t *length)
{
	const int err = likely(tmi_desc_dense_bytes(desc)) ? 0 : tm_desc_check(desc);
	const uint8_t arrays = (desc->quant.scales ? HAS_SCALES : 0) |
			       (desc->quant.zero_points ? HAS_ZERO_POINTS : 0);
	const size_t shape = shape_bytes(desc);
	struct header *const header = buffer;
	char *dims;

	if (err)
		return err;
	*length = (size_t)encoded_length(desc, arrays);
	if (*length > capacity)
		return tmi_fail(ENOSPC, "the descriptor takes %zu bytes, but there is room for %zu",
				*length, capacity);
	*header = (struct header){ .tag = MAGIC | VERSION << 24,
				   .head = tmi_desc_head_of(desc),
				   .block = desc->block,
				   .block_axis = desc->block_axis,
				   .quant_axis = (uint8_t)desc->quant.axis,
				   .arrays = arrays,
				   .size = desc->size,
				   .scale = desc->quant.scale,
				   .zero_point = desc->quant.zero_point };
	dims = (char *)(header + 1);
	copy_axes(dims, dims + shape, desc->dims, desc->strides, desc->rank);
	return unlikely(arrays) ? encode_arrays(desc, dims + 2 * shape) : 0;
}

/* Sets all but the axes, and returns which arrays follow. A sender may still be writing. */
static int read_header(const volatile struct header *header, size_t length, struct tm_desc *desc)
{
	const uint32_t tag = length < sizeof(*header) ? 0 : header->tag;
	uint8_t arrays;

	if ((tag & 0xffffff) != MAGIC)
		return tmi_fail(EBADMSG, "these %zu bytes are not an encoded descriptor", length);
	if (tag >> 24 > VERSION)
		return tmi_fail(EPROTONOSUPPORT, "the descriptor is of version %u: upgrade libtm",
				tag >> 24);
	tmi_desc_start(desc, header->head, header->block, header->block_axis);
	desc->size = header->size;
	desc->quant.scale = header->scale;
	desc->quant.zero_point = header->zero_point;
	desc->quant.axis = header->quant_axis;
	arrays = header->arrays;
	if (tag == MAGIC || header->reserved || desc->rank > TM_MAX_RANK ||
	    arrays > (HAS_SCALES | HAS_ZERO_POINTS) || (arrays && desc->quant.axis >= desc->rank))
		return tmi_fail(EBADMSG, "the encoded descriptor's header is damaged");
	if (length < encoded_length(desc, 0))
		return tmi_fail(EBADMSG, "the encoded descriptor is cut short at %zu bytes",
				length);
	return arrays;
}

int tm_desc_decode(const void *buffer, size_t length, struct tm_desc *out)
{
	struct tm_desc desc;
	const int arrays = read_header(buffer, length, &desc);
	const char *next;

	if (arrays < 0)
		return arrays;
	next = (const char *)buffer + sizeof(struct header);
	copy_axes(desc.dims, desc.strides, next, next + shape_bytes(&desc), desc.rank);
	next += 2 * shape_bytes(&desc);
	if (length != encoded_length(&desc, arrays))
		return tmi_fail(EBADMSG,
				"the encoded descriptor has %zu bytes, but should have %llu",
				length, (unsigned long long)encoded_length(&desc, arrays));
	if (unlikely(arrays)) {
		if ((uintptr_t)buffer % sizeof(float))
			return tmi_fail(EINVAL,
					"per-axis scales are used in place: align the buffer to 4");
		if (arrays & HAS_SCALES) {
			desc.quant.scales = (const void *)next;
			next += array_bytes(&desc);
		}
		if (arrays & HAS_ZERO_POINTS)
			desc.quant.zero_points = (const void *)next;
	}
	if (unlikely(!tmi_desc_dense_bytes(&desc)) && tm_desc_check(&desc))
		return tmi_fail(EBADMSG, "the encoded descriptor is not valid: %s",
				tm_error_message());
	*out = desc;
	return 0;
}
