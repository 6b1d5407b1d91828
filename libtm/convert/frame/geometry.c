// SPDX-License-Identifier: MIT
/* Where the picture lands, which samples each of its pixels takes, and how to gather them. */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/convert/frame/frame.h"

#define LANE_COLUMNS 8

static int read_crop(const struct tm_frame_desc *src, const struct tm_rect *asked,
		     struct tm_rect *crop)
{
	*crop = *asked;
	if (!(crop->x | crop->y | crop->width | crop->height))
		*crop = (struct tm_rect){ 0, 0, (int32_t)src->width, (int32_t)src->height };
	if (crop->width < 1 || crop->height < 1)
		return tmi_fail(EINVAL, "the crop of %dx%d is empty", crop->width, crop->height);
	if (!range_fits((uint64_t)crop->x, (uint64_t)crop->width, src->width) ||
	    !range_fits((uint64_t)crop->y, (uint64_t)crop->height, src->height))
		return tmi_fail(EINVAL, "the crop of %dx%d at (%d, %d) leaves the %ux%u frame",
				crop->width, crop->height, crop->x, crop->y, src->width,
				src->height);
	return 0;
}

/* length * to / from, to the nearest pixel but at least one. */
static int32_t scaled(int64_t length, int64_t to, int64_t from)
{
	return (int32_t)MAX((2 * length * to + from) / (2 * from), 1);
}

static void place(struct tm_preprocess_mapping *mapping, int32_t width, int32_t height,
		  enum tm_fit fit)
{
	const struct tm_rect *crop = &mapping->crop;
	struct tm_rect *picture = &mapping->picture;

	*picture = (struct tm_rect){ 0, 0, width, height };
	if (fit != TM_FIT_STRETCH) {
		picture->width = MIN(scaled(crop->width, height, crop->height), width);
		picture->height = MIN(scaled(crop->height, width, crop->width), height);
	}
	if (fit == TM_FIT_LETTERBOX) {
		picture->x = (width - picture->width) / 2;
		picture->y = (height - picture->height) / 2;
	}
	mapping->scale_x = (double)crop->width / picture->width;
	mapping->scale_y = (double)crop->height / picture->height;
	mapping->offset_x = crop->x - picture->x * mapping->scale_x;
	mapping->offset_y = crop->y - picture->y * mapping->scale_y;
}

/* Maps `count` pixels onto `length` from `start`, in integers so that every processor agrees. */
static void find_taps(struct tmi_tap *taps, int64_t count, int64_t start, int64_t length,
		      enum tm_filter filter)
{
	/* A position, plus one so that it is positive, is a sum of fractions of this denominator. */
	const int64_t denominator = 2 * count, one = 1 << 15;
	const bool nearest = filter == TM_FILTER_NEAREST;
	const int64_t first =
		(length + (nearest ? denominator : count)) * one + (nearest ? 0 : count);
	const int64_t step = 2 * length * one / denominator, rest = 2 * length * one % denominator;
	const int64_t kept = nearest ? -one : -1;
	int64_t position = first / denominator, remainder = first % denominator;

	for (int64_t i = 0; i < count; i++) {
		const int64_t at = MIN(MAX(position - one, 0), (length - 1) * one) & kept;
		const bool carry = remainder + rest >= denominator;

		taps[i].first = (uint16_t)(start + (at >> 15));
		taps[i].weight = (int16_t)(at & (one - 1));
		taps[i].second = (uint16_t)(start + ((at + one - 1) >> 15));
		remainder += carry ? rest - denominator : rest;
		position += step + carry;
	}
}

static inline uint32_t byte_of(const struct tmi_sampler *sampler, unsigned int component,
			       uint32_t x)
{
	return sampler->layout[component].first +
	       (x >> sampler->layout[component].shift) * sampler->layout[component].step;
}

/* The lowest and the highest byte of a pixel. */
static inline uint32_t end_of(const struct tmi_sampler *sampler, uint32_t x, bool highest)
{
	const uint32_t a = byte_of(sampler, 0, x), b = byte_of(sampler, 1, x),
		       c = byte_of(sampler, 2, x);

	return highest ? MAX(a, MAX(b, c)) : MIN(a, MIN(b, c));
}

/* The fewest loads whose windows hold every tap. */
static unsigned int count_loads(const struct tmi_sampler *sampler, size_t count)
{
	const struct tmi_tap *columns = sampler->columns;
	unsigned int loads = 1;

	for (size_t x = 0; x < count && loads < LANE_COLUMNS;) {
		const size_t next = x + LANE_COLUMNS / loads;

		if (end_of(sampler, columns[next - 1].second, true) -
			    end_of(sampler, columns[x].first, false) <
		    TMI_WINDOW_BYTES)
			x = next;
		else
			loads *= 2;
	}
	return loads;
}

/*
 * Fills in one lane of a vector's tables. A window's lookups give a pair of bytes for each of its
 * columns, first of one component and then of the next.
 */
static ALWAYS_INLINE void describe_lane(const struct tmi_sampler *sampler, size_t loads,
					const struct tmi_tap *taps, uint32_t row_bytes,
					size_t lanes, uint32_t *restrict offsets,
					uint8_t *restrict indices)
{
	const size_t windows = MIN(loads, 4), columns = LANE_COLUMNS / windows;
	const size_t lookups = tmi_lookups_of_window((unsigned int)windows, sampler->components);
	const uint32_t load_bytes = (uint32_t)(TMI_WINDOW_BYTES * windows / loads);
	/* A word for each column. They may wrap, as only their small differences are kept. */
	uint16_t __attribute__((vector_size(2 * LANE_COLUMNS))) firsts, seconds, starts,
		pairs[4] = { 0 };
	uint32_t start = 0;

#pragma GCC unroll 8
	for (size_t x = 0; x < LANE_COLUMNS; x++) {
		if (x * loads % LANE_COLUMNS == 0) {
			/* No load leaves the row. */
			start = MIN(end_of(sampler, taps[x].first, false), row_bytes - load_bytes);
			offsets[x * loads / LANE_COLUMNS * lanes] = start;
			start -= x % columns ? load_bytes : 0;
		}
		firsts[x] = taps[x].first;
		seconds[x] = taps[x].second;
		starts[x] = (uint16_t)start;
	}
	for (size_t c = 0; c < sampler->components; c++) {
		const uint16_t first = sampler->layout[c].first, step = sampler->layout[c].step;
		const int shift = sampler->layout[c].shift;

		pairs[c] = ((firsts >> shift) * step + first - starts) |
			   ((seconds >> shift) * step + first - starts) << 8;
	}
	for (size_t window = 0; window < windows; window++) {
		for (size_t i = 0; i < lookups; i++, indices += lanes * TMI_WINDOW_BYTES) {
#pragma GCC unroll 4
			for (size_t c = 0; c < windows; c++)
				memcpy(indices + 2 * c * columns,
				       (const char *)&pairs[i * windows + c] + 2 * window * columns,
				       2 * columns);
		}
	}
}

/* With a constant number of loads, a lane takes no loop and no branch. */
static void describe_any_lane(const struct tmi_sampler *sampler, const struct tmi_tap *taps,
			      uint32_t row_bytes, size_t lanes, uint32_t *offsets, uint8_t *indices)
{
	if (sampler->loads == 1)
		describe_lane(sampler, 1, taps, row_bytes, lanes, offsets, indices);
	else if (sampler->loads == 2)
		describe_lane(sampler, 2, taps, row_bytes, lanes, offsets, indices);
	else if (sampler->loads == 4)
		describe_lane(sampler, 4, taps, row_bytes, lanes, offsets, indices);
	else
		describe_lane(sampler, 8, taps, row_bytes, lanes, offsets, indices);
}

/* Whether a vector's tables are those of the first, for a row that is `shift` bytes further on. */
static bool repeats_first(const struct tmi_sampler *sampler, size_t lanes, size_t index_bytes,
			  size_t vector, size_t shift)
{
	const struct tmi_gathering *tables = &sampler->tables;
	const size_t loads = lanes * sampler->loads, words = lanes * LANE_COLUMNS;

	for (size_t i = 0; i < loads; i++)
		if (tables->offsets[vector * loads + i] != tables->offsets[i] + shift)
			return false;
	return !memcmp(tables->indices + vector * index_bytes, tables->indices, index_bytes) &&
	       !memcmp(tables->weights + vector * words, tables->weights,
		       words * sizeof(*tables->weights));
}

static void find_period(struct tmi_sampler *sampler, size_t count, size_t lanes, size_t index_bytes)
{
	const size_t loads = lanes * sampler->loads, words = lanes * LANE_COLUMNS;
	const uint32_t *offsets = sampler->tables.offsets;
	size_t vector = 0;

	if (!sampler->has_shares || count < 4 * words || offsets[2 * loads] < offsets[loads])
		return;
	sampler->advances[0] = offsets[loads] - offsets[0];
	sampler->advances[1] = offsets[2 * loads] - offsets[loads];
	for (size_t shift = 0;
	     vector < count / words && repeats_first(sampler, lanes, index_bytes, vector, shift);
	     vector++)
		shift += sampler->advances[vector % 2];
	sampler->periodic = vector / 2 * 2 * words;
}

/* `*owned` is what to free. aligned_alloc() would take several times as long. */
static void *new_table(size_t size, void **owned)
{
	*owned = malloc(size + TMI_WIDEST_VECTOR - 1);
	return *owned ? (char *)*owned + -(uintptr_t)*owned % TMI_WIDEST_VECTOR : NULL;
}

static int plan_gathering(struct tmi_sampler *sampler, size_t count, uint32_t row_bytes,
			  void **table)
{
	static const struct tmi_samplers *const builds[] = TMI_ISA_TABLE(tmi_samplers);
	const struct tmi_samplers *kernels = builds[tmi_isa()];
	const size_t lanes = kernels->lanes, lane_count = count / LANE_COLUMNS;
	size_t windows, lookups;
	uint32_t *offsets;
	uint8_t *indices;

	sampler->sample = kernels->singly;
	if (!lanes || row_bytes < TMI_WINDOW_BYTES)
		return 0;
	sampler->loads = count_loads(sampler, count);
	sampler->sample =
		kernels->by_windows[sampler->components - 1][__builtin_ctz(sampler->loads)];
	windows = MIN(sampler->loads, 4);
	lookups = windows * tmi_lookups_of_window((unsigned int)windows, sampler->components);
	indices = new_table(
		lane_count * (lookups * TMI_WINDOW_BYTES + sampler->loads * sizeof(*offsets)),
		table);
	if (!indices)
		return tmi_fail_nomem();
	sampler->tables.indices = indices;
	sampler->tables.offsets = offsets =
		(void *)(indices + lane_count * lookups * TMI_WINDOW_BYTES);
	for (size_t first = 0; first < lane_count; first += lanes)
		for (size_t lane = 0; lane < lanes; lane++)
			describe_any_lane(sampler, sampler->columns + (first + lane) * LANE_COLUMNS,
					  row_bytes, lanes, offsets + first * sampler->loads + lane,
					  indices + (first * lookups + lane) * TMI_WINDOW_BYTES);
	find_period(sampler, count, lanes, lanes * lookups * TMI_WINDOW_BYTES);
	return 0;
}

/* Groups by plane the components that the colours need. */
static void list_samplers(struct tm_preprocessor *pre)
{
	const struct tmi_pixel_format *format = &tmi_pixel_formats[pre->src.format];
	const uint8_t *sources = pre->colour.sources;
	const unsigned int last = MAX(MAX(sources[0], sources[1]), sources[2]);

	for (unsigned int c = 0; c <= last; c++) {
		const struct tmi_component *component = &format->component[c];
		struct tmi_sampler *sampler = &pre->samplers[component->plane];
		const unsigned int at = sampler->components++;

		sampler->pitch = pre->src.planes[component->plane].pitch;
		sampler->first_component = c - at;
		sampler->row_shift = c ? format->shift_y : 0;
		for (unsigned int i = at; i < ARRAY_SIZE(sampler->layout); i++) {
			sampler->layout[i].first = component->first;
			sampler->layout[i].step = component->step;
			sampler->layout[i].shift = c ? format->shift_x : 0;
		}
		pre->sampler_count = component->plane + 1u;
	}
}

static void set_pace(struct tm_preprocessor *pre)
{
	const struct tmi_sampler *sampler = &pre->samplers[0];
	const struct tm_rect *crop = &pre->mapping.crop;
	const size_t end = end_of(sampler, (uint32_t)(crop->x + crop->width - 1), true) + 1;

	pre->first_byte = end_of(sampler, (uint32_t)crop->x, false);
	pre->pace =
		(end - pre->first_byte) * pre->output.chunk / (size_t)pre->mapping.picture.width;
}

static int32_t common_divisor(int32_t a, int32_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

/*
 * Between the usual sizes, every column's weight is a fraction with one small denominator. If the
 * line's unit is a multiple of that, one multiplication of bytes blends two taps exactly.
 */
static void choose_unit(struct tm_preprocessor *pre, enum tm_filter filter)
{
	const int32_t from = pre->mapping.crop.width, to = pre->mapping.picture.width;
	const int32_t denominator =
		filter == TM_FILTER_NEAREST ? 1 : 2 * to / common_divisor(2 * to, from + to);

	pre->has_shares = denominator <= INT8_MAX;
	pre->unit = 1 << TMI_LINE_BITS;
	if (pre->has_shares)
		pre->unit = (pre->unit + denominator - 1) / denominator * denominator;
}

int tmi_geometry_place(struct tm_preprocessor *pre, const struct tm_preprocess_opts *opts)
{
	const int err = read_crop(&pre->src, &opts->crop, &pre->mapping.crop);

	if (err)
		return err;
	place(&pre->mapping, pre->output.width, pre->output.height, opts->fit);
	choose_unit(pre, opts->filter);
	return 0;
}

/* The column of a chunk whose word is at this place of a line, which is a multiple of 4. */
static size_t column_at(const struct tm_preprocessor *pre, size_t at)
{
	const size_t words = pre->output.chunk / 2, lane = (at & (words - 1)) / LANE_COLUMNS;
	const size_t second = at & words, word = at % LANE_COLUMNS;

	/* Two vectors are packed into one lane by lane, and one is widened into two likewise. */
	if (pre->colour.in_bytes)
		return (2 * lane + !!second) * LANE_COLUMNS + word;
	return second + word / 4 * (words / 2) + lane * 4;
}

/* Puts columns in the order of lines, four at a time. `taps` has room for `count`. */
static void order_columns(const struct tm_preprocessor *pre, struct tmi_tap *taps, size_t count,
			  struct tmi_tap *columns)
{
	const size_t width = (size_t)pre->mapping.picture.width, chunk = pre->output.chunk;
	const size_t last_start = pre->output.staged ? count : width - chunk;

	for (size_t x = width; x < count; x++)
		taps[x] = taps[width - 1];
	for (size_t at = 0; at < count; at += 4)
		memcpy(columns + at, taps + MIN(at & -chunk, last_start) + column_at(pre, at),
		       4 * sizeof(*taps));
}

static int16_t weight_of(const struct tm_preprocessor *pre, struct tmi_tap column)
{
	const int share = (column.weight * pre->unit + (1 << 14)) >> 15;

	return (int16_t)(pre->has_shares ? share << 8 | (pre->unit - share) : column.weight);
}

int tmi_geometry_tabulate(struct tm_preprocessor *pre, enum tm_filter filter)
{
	const struct tm_rect *crop = &pre->mapping.crop, *picture = &pre->mapping.picture;
	const size_t count = (size_t)align_up((uint64_t)picture->width, pre->output.chunk);
	const size_t rows = MAX(count, (size_t)picture->height);
	int16_t *weights = new_table(count * sizeof(*weights) + (count + rows) * sizeof(*pre->rows),
				     &pre->tables[0]);
	struct tmi_tap *columns;
	int err = 0;

	if (!weights)
		return tmi_fail_nomem();
	columns = (void *)(weights + count);
	pre->rows = columns + count;
	/* The rows' table first holds the columns in their own order. */
	find_taps(pre->rows, picture->width, crop->x, crop->width, filter);
	order_columns(pre, pre->rows, count, columns);
	for (size_t at = 0; at < count; at++)
		weights[at] = weight_of(pre, columns[at]);
	find_taps(pre->rows, picture->height, crop->y, crop->height, filter);
	pre->rows_recur = crop->height < 2 * picture->height;
	list_samplers(pre);
	set_pace(pre);
	for (unsigned int i = 0; !err && !pre->output.unresized && i < pre->sampler_count; i++) {
		struct tmi_sampler *sampler = &pre->samplers[i];
		const struct tmi_plane_shape shape = tmi_plane_shape(&pre->src, i);

		sampler->columns = columns;
		sampler->tables.weights = weights;
		sampler->has_shares = pre->has_shares;
		err = plan_gathering(sampler, count, shape.columns * shape.column_bytes,
				     &pre->tables[1 + i]);
	}
	return err;
}
