// SPDX-License-Identifier: MIT
/* Frame descriptors: laying them out, checking them, and the form that leaves the process. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/descriptor/pixel.h"

inline struct tmi_plane_shape tmi_plane_shape(const struct tm_frame_desc *desc, unsigned int plane)
{
	const struct tmi_pixel_format *format = &tmi_pixel_formats[desc->format];
	const uint32_t pairs = (desc->width + 1) / 2;

	if (plane)
		return (struct tmi_plane_shape){ (desc->height + 1) / 2, pairs,
						 format->component[1].step };
	if (format->shift_x && format->planes == 1)
		return (struct tmi_plane_shape){ desc->height, 2 * pairs, 2 };
	return (struct tmi_plane_shape){ desc->height, desc->width, format->component[0].step };
}

static uint32_t row_bytes(const struct tm_frame_desc *desc, unsigned int plane)
{
	const struct tmi_plane_shape shape = tmi_plane_shape(desc, plane);

	return shape.columns * shape.column_bytes;
}

inline uint64_t tmi_plane_extent(const struct tm_frame_desc *desc, unsigned int plane)
{
	return (uint64_t)(tmi_plane_shape(desc, plane).rows - 1) * desc->planes[plane].pitch +
	       row_bytes(desc, plane);
}

static unsigned int planes_of(const struct tm_frame_desc *desc)
{
	return tmi_pixel_formats[desc->format].planes;
}

static inline int check_sides(unsigned int format, uint32_t width, uint32_t height)
{
	if (format - 1 >= TMI_PIXEL_FORMAT_COUNT - 1U)
		return tmi_fail(EINVAL, "the pixel format is %u: use an enum tm_pixel_format",
				format);
	if (((width - 1) | (height - 1)) >= TM_MAX_FRAME_SIDE)
		return tmi_fail(EINVAL, "a frame of %ux%u: each side must be from 1 to %d", width,
				height, TM_MAX_FRAME_SIDE);
	return 0;
}

/* The format, the matrix, the range and reserved0, which are read and written as one. */
static uint64_t head_of(const void *desc)
{
	uint64_t head;

	memcpy(&head, desc, sizeof(head));
	return head;
}

#define RESERVED_SHIFT (8 * offsetof(struct tm_frame_desc, reserved0))

static inline int check_picture(const struct tm_frame_desc *desc)
{
	const int err = check_sides(desc->format, desc->width, desc->height);

	if (err)
		return err;
	if (desc->matrix > TM_MATRIX_BT2020)
		return tmi_fail(EINVAL, "the colour matrix is %u: use an enum tm_colour_matrix",
				desc->matrix);
	if (desc->range > TM_RANGE_FULL)
		return tmi_fail(EINVAL, "the colour range is %u: use an enum tm_colour_range",
				desc->range);
	if (head_of(desc) >> RESERVED_SHIFT | desc->reserved1[0] | desc->reserved1[1])
		return tmi_fail(EINVAL, "the frame descriptor's reserved fields are not zero");
	return 0;
}

/* Planes lie one after the other, or side by side within the same rows. */
static bool lies_before(const struct tm_frame_desc *desc, unsigned int a, unsigned int b)
{
	const struct tm_plane *first = &desc->planes[a], *second = &desc->planes[b];
	uint64_t shift;

	if (first->offset > second->offset)
		return false;
	shift = second->offset - first->offset;
	return shift >= tmi_plane_extent(desc, a) ||
	       (first->pitch == second->pitch && shift % first->pitch >= row_bytes(desc, a) &&
		shift % first->pitch + row_bytes(desc, b) <= first->pitch);
}

static int check_plane(const struct tm_frame_desc *desc, unsigned int index, unsigned int buffers)
{
	const struct tm_plane *plane = &desc->planes[index];

	if (plane->buffer > buffers)
		return tmi_fail(EINVAL, "plane %u is in buffer %u: number the buffers in order",
				index, plane->buffer);
	if (plane->pitch < row_bytes(desc, index))
		return tmi_fail(EINVAL, "plane %u has a pitch of %u, but its rows take %u bytes",
				index, plane->pitch, row_bytes(desc, index));
	if (desc->sizes[plane->buffer] > INT64_MAX)
		return tmi_fail(EOVERFLOW, "the size of buffer %u overflows 63 bits",
				plane->buffer);
	if (!range_fits(plane->offset, tmi_plane_extent(desc, index), desc->sizes[plane->buffer]))
		return tmi_fail(
			EINVAL,
			"plane %u takes %llu bytes from offset %llu, but its buffer has %llu",
			index, (unsigned long long)tmi_plane_extent(desc, index),
			(unsigned long long)plane->offset,
			(unsigned long long)desc->sizes[plane->buffer]);
	for (unsigned int other = 0; other < index; other++)
		if (desc->planes[other].buffer == plane->buffer &&
		    !lies_before(desc, other, index) && !lies_before(desc, index, other))
			return tmi_fail(EINVAL, "planes %u and %u overlap", other, index);
	return 0;
}

/* Flattened and unrolled, each plane's shape is worked out once. */
__attribute__((flatten)) int tm_frame_desc_check(const struct tm_frame_desc *desc)
{
	int err = check_picture(desc);
	const unsigned int planes = err ? 0 : planes_of(desc);
	unsigned int buffers = 0;

#pragma GCC unroll 3
	for (unsigned int i = 0; i < TM_MAX_PLANES; i++) {
		const struct tm_plane *plane = &desc->planes[i];

		if (err)
			return err;
		if (i < planes) {
			err = check_plane(desc, i, buffers);
			buffers += plane->buffer == buffers;
		} else if (plane->offset || plane->pitch || plane->buffer) {
			err = tmi_fail(EINVAL, "%s has no plane %u: leave it zero",
				       tm_pixel_format_name(desc->format), i);
		}
	}
	for (unsigned int i = buffers; !err && i < TM_MAX_PLANES; i++)
		if (desc->sizes[i])
			err = tmi_fail(EINVAL, "no plane is in buffer %u: leave its size zero", i);
	return err;
}

unsigned int tm_frame_desc_buffers(const struct tm_frame_desc *desc)
{
	return 1 + MAX(desc->planes[1].buffer, desc->planes[2].buffer);
}

int tm_frame_desc_fits(const struct tm_frame_desc *desc, const uint64_t *sizes, unsigned int count)
{
	const int err = tm_frame_desc_check(desc);

	if (err)
		return err;
	if (count != tm_frame_desc_buffers(desc))
		return tmi_fail(EINVAL, "the frame lies in %u buffers, but %u came with it",
				tm_frame_desc_buffers(desc), count);
	for (unsigned int i = 0; i < count; i++)
		if (desc->sizes[i] > sizes[i])
			return tmi_fail(EINVAL,
					"the layout is larger than buffer %u: %llu bytes in %llu",
					i, (unsigned long long)desc->sizes[i],
					(unsigned long long)sizes[i]);
	return 0;
}

/* I420's later planes have half the pitch of its first. */
static unsigned int pitch_ratio(const struct tm_frame_desc *desc)
{
	return desc->format == TM_PIXEL_I420 ? 2 : 1;
}

static uint32_t least_pitch(const struct tm_frame_desc *desc)
{
	const unsigned int last = planes_of(desc) - 1;

	return row_bytes(desc, last) * pitch_ratio(desc);
}

/* For a checked picture, a pitch that holds its rows, and room for all of them. */
static ALWAYS_INLINE int lay_out(struct tm_frame_desc *desc, uint64_t pitch, uint64_t rows,
				 uint64_t alignment)
{
	const unsigned int planes = planes_of(desc);
	const bool apart = desc->format == TM_PIXEL_NV12M;
	uint64_t end = pitch * rows;

	if (pitch > UINT32_MAX || rows > UINT32_MAX || end >> 60 || alignment >> 60)
		return tmi_fail(EOVERFLOW, "the frame's pitch, rows or alignment are too large");
	memset(desc->planes, 0, sizeof(desc->planes));
	memset(desc->sizes, 0, sizeof(desc->sizes));
	desc->planes[0].pitch = (uint32_t)pitch;
	desc->sizes[0] = end;
	pitch >>= pitch_ratio(desc) - 1;
#pragma GCC unroll 2
	for (unsigned int i = 1; i < MIN(planes, TM_MAX_PLANES); i++) {
		const uint64_t offset = apart ? 0 : align_up(end, alignment);

		desc->planes[i] = (struct tm_plane){ offset, (uint32_t)pitch, apart };
		end = offset + pitch * div_round_up(rows, 2);
		desc->sizes[apart] = end;
	}
	return 0;
}

int tm_frame_desc_set_pitch(struct tm_frame_desc *desc, uint32_t pitch, uint32_t rows)
{
	const int err = check_picture(desc);

	if (err)
		return err;
	if (rows && rows < desc->height)
		return tmi_fail(EINVAL, "%u rows cannot hold a height of %u", rows, desc->height);
	if (pitch && pitch < least_pitch(desc))
		return tmi_fail(EINVAL, "a pitch of %u is too small: the rows take %u bytes", pitch,
				least_pitch(desc));
	return lay_out(desc, pitch ?: least_pitch(desc), rows ?: desc->height, 1);
}

int tm_frame_desc_init(struct tm_frame_desc *desc, enum tm_pixel_format format, uint32_t width,
		       uint32_t height)
{
	const int err = check_sides(MIN((unsigned int)format, UINT8_MAX), width, height);
	const uint64_t head = format;

	if (err)
		return err;
	memcpy(desc, &head, sizeof(head));
	desc->width = width;
	desc->height = height;
	memset(desc->reserved1, 0, sizeof(desc->reserved1));
	return lay_out(desc, least_pitch(desc), height, 1);
}

/* The rules for a layout. Those that ask nothing are 1. */
struct rules {
	uint64_t alignment, row_multiple, height_multiple, min_size;
};

static ALWAYS_INLINE int read_rules(const struct tm_frame_desc *desc,
				    const struct tm_requirements *asked, struct rules *rules)
{
	struct tm_requirements spare;
	const int err = tmi_requirements_borrow(&spare, &asked) ?: tm_frame_desc_check(desc);

	if (err)
		return err;
	if ((asked->row_multiple | asked->height_multiple) > INT64_MAX)
		return tmi_fail(EOVERFLOW, "the row or height multiple overflows 63 bits");
	*rules = (struct rules){ asked->alignment ?: 1, asked->row_multiple ?: 1,
				 asked->height_multiple ?: 1, asked->min_size };
	return 0;
}

/* The bytes from a plane's start to the next one's, or to the end of its buffer. */
static uint64_t room_of(const struct tm_frame_desc *desc, const struct tm_plane *plane)
{
	uint64_t end = desc->sizes[plane->buffer];

	for (const struct tm_plane *other = desc->planes; other < desc->planes + TM_MAX_PLANES;
	     other++)
		if (other->buffer == plane->buffer && other->offset > plane->offset)
			end = MIN(end, other->offset);
	return end - plane->offset;
}

/* Tests the rules that move pixels. Returns the one that is broken, or NULL. */
static ALWAYS_INLINE const char *broken_rule(const struct tm_frame_desc *desc,
					     const struct rules *rules)
{
	const uint64_t rows = tmi_round_up(desc->height, rules->height_multiple);

	for (unsigned int i = 0; i < planes_of(desc); i++) {
		const struct tm_plane *plane = &desc->planes[i];

		if (plane->pitch % rules->row_multiple)
			return "row multiple";
		if (plane->offset & (rules->alignment - 1))
			return "alignment";
		if (rules->height_multiple > 1 &&
		    room_of(desc, plane) / plane->pitch < (i ? div_round_up(rows, 2) : rows))
			return "height multiple";
	}
	return NULL;
}

int tm_frame_desc_meets(const struct tm_frame_desc *desc,
			const struct tm_requirements *requirements)
{
	struct rules rules;
	const int err = read_rules(desc, requirements, &rules);
	const char *rule;

	if (err)
		return err;
	rule = desc->sizes[0] < rules.min_size ? "minimum size" : broken_rule(desc, &rules);
	if (rule)
		return tmi_fail(EINVAL, "the frame's layout breaks the %s: apply the requirements",
				rule);
	return 0;
}

int tm_frame_desc_apply(struct tm_frame_desc *desc, const struct tm_requirements *requirements)
{
	struct rules rules;
	int err = read_rules(desc, requirements, &rules);

	if (!err && rules.min_size > INT64_MAX)
		err = tmi_fail(EOVERFLOW, "the minimum size overflows 63 bits");
	if (!err && broken_rule(desc, &rules))
		err = lay_out(desc,
			      tmi_round_up(least_pitch(desc),
					   rules.row_multiple * pitch_ratio(desc)),
			      tmi_round_up(desc->height, rules.height_multiple), rules.alignment);
	if (!err)
		desc->sizes[0] = MAX(desc->sizes[0], rules.min_size);
	return err;
}

int tm_frame_desc_plane(const struct tm_frame_desc *desc, unsigned int plane, struct tm_desc *out)
{
	const int err = tm_frame_desc_check(desc);
	struct tmi_plane_shape shape;

	if (err)
		return err;
	if (plane >= planes_of(desc))
		return tmi_fail(ERANGE, "%s has no plane %u", tm_pixel_format_name(desc->format),
				plane);
	shape = tmi_plane_shape(desc, plane);
	tmi_desc_start(out, tmi_desc_head(TM_U8, TM_HWC, 3, TM_GAPS_FOREIGN), 1, 0);
	out->size = tmi_plane_extent(desc, plane);
	out->dims[0] = shape.rows;
	out->dims[1] = shape.columns;
	out->dims[2] = shape.column_bytes;
	out->strides[0] = desc->planes[plane].pitch;
	out->strides[1] = shape.column_bytes;
	out->strides[2] = 1;
	return 0;
}

/*
 * The encoding is the struct up to reserved1, which has no padding, with a tag in reserved0.
 * libtm runs on little-endian processors only.
 */
#define MAGIC ((uint64_t)('t' << 8 | 'm' << 16 | 'F' << 24) << RESERVED_SHIFT)
#define VERSION 1ULL
#define VERSION_SHIFT 56

_Static_assert(offsetof(struct tm_frame_desc, reserved1) == TM_FRAME_DESC_ENCODED_SIZE,
	       "the struct has no padding");

/* Every such copy loads just what the last one stored, and so has no stall. */
static void copy_with_head(void *to, const void *from, uint64_t head)
{
	memcpy(mempcpy(to, &head, sizeof(head)), (const char *)from + sizeof(head),
	       TM_FRAME_DESC_ENCODED_SIZE - sizeof(head));
}

int tm_frame_desc_encode(const struct tm_frame_desc *desc,
			 uint8_t buffer[TM_FRAME_DESC_ENCODED_SIZE])
{
	const int err = tm_frame_desc_check(desc);

	if (!err)
		copy_with_head(buffer, desc, head_of(desc) | MAGIC | VERSION << VERSION_SHIFT);
	return err;
}

int tm_frame_desc_decode(const void *buffer, size_t length, struct tm_frame_desc *out)
{
	const uint64_t head = length >= sizeof(head) ? head_of(buffer) : 0;
	const uint64_t version = head >> VERSION_SHIFT, fields = head & ((1 << RESERVED_SHIFT) - 1);
	struct tm_frame_desc desc;

	if (head != (fields | MAGIC | version << VERSION_SHIFT) || !version)
		return tmi_fail(EBADMSG, "these %zu bytes are not an encoded frame descriptor",
				length);
	if (version > VERSION)
		return tmi_fail(EPROTONOSUPPORT,
				"the frame descriptor is of version %u: upgrade libtm",
				(unsigned int)version);
	if (length != TM_FRAME_DESC_ENCODED_SIZE)
		return tmi_fail(EBADMSG,
				"the encoded frame descriptor has %zu bytes, but should have %d",
				length, TM_FRAME_DESC_ENCODED_SIZE);
	copy_with_head(&desc, buffer, fields);
	memset(desc.reserved1, 0, sizeof(desc.reserved1));
	if (tm_frame_desc_check(&desc))
		return tmi_fail(EBADMSG, "the encoded frame descriptor is not valid: %s",
				tm_error_message());
	copy_with_head(out, &desc, fields);
	memset(out->reserved1, 0, sizeof(out->reserved1));
	return 0;
}
