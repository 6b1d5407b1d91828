// SPDX-License-Identifier: MIT
/* The tensor's side: its layout, storing rows into it, and its border and padding. */
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/convert/frame/frame.h"
#include "libtm/convert/parallel.h"

#define STAGE_COLUMNS 256
#define PATTERN_BYTES 1536 /* a multiple of every usual pixel's size and of a vector's */

static int check_tensor(const struct tm_desc *dst, unsigned int image)
{
	const int n = tmi_format_find_axis(dst->format, 'N');
	const int c = tmi_format_find_axis(dst->format, 'C');
	const int h = tmi_format_find_axis(dst->format, 'H');
	const int w = tmi_format_find_axis(dst->format, 'W');
	const int64_t images = n < 0 ? 1 : dst->dims[n];

	if (h < 0 || w < 0 || dst->rank > 4)
		return tmi_fail(EINVAL,
				"a %s tensor is no image: use a format such as NCHW or NHWC",
				tm_format_name(dst->format));
	if (c >= 0 && dst->dims[c] != 3 && dst->dims[c] != 1)
		return tmi_fail(EINVAL, "%s %s has %lld channels: an image has 3, or 1 for grey",
				tm_format_name(dst->format),
				tmi_shape_text(dst->rank, dst->dims).text, (long long)dst->dims[c]);
	if (MIN(dst->dims[h], dst->dims[w]) < 1 ||
	    MAX(dst->dims[h], dst->dims[w]) > TM_MAX_FRAME_SIDE)
		return tmi_fail(EINVAL, "an image of %lldx%lld: each side must be from 1 to %d",
				(long long)dst->dims[w], (long long)dst->dims[h],
				TM_MAX_FRAME_SIDE);
	if (image >= images)
		return tmi_fail(ERANGE, "there is no image %u in a batch of %lld", image,
				(long long)images);
	if ((dst->type < TM_I8 || dst->type > TM_U16) && (dst->type < TM_F16 || dst->type > TM_F32))
		return tmi_fail(ENOTSUP,
				"an image cannot be %s: use u8, i8, u16, i16, f16, bf16 or f32",
				tm_type_name(dst->type));
	if (dst->block > 1 && (dst->block_axis != c || dst->block < dst->dims[c]))
		return tmi_fail(ENOTSUP, "an image can be in blocks only of all its channels");
	if (dst->size > PTRDIFF_MAX)
		return tmi_fail(EOVERFLOW, "the tensor is larger than the address space");
	return 0;
}

/* Where images follow each other, the padding of each is written with it. */
static int find_padding(struct tmi_output *output, const struct tm_desc *dst, unsigned int image)
{
	const int n = tmi_format_find_axis(dst->format, 'N');
	const int c = tmi_format_find_axis(dst->format, 'C');
	struct tmi_lane_padding lane;
	struct tm_desc own = *dst;
	int err = tmi_gaps_init(&output->gaps, dst, &lane);

	if (!err && n >= 0 && dst->dims[n] > 1) {
		const uint64_t step = tmi_magnitude(dst->strides[n]), last = dst->dims[n] - 1;
		const uint64_t place = dst->strides[n] < 0 ? last - image : image;

		own.dims[n] = 1;
		own.size = place == last ? dst->size - last * step : step;
		if (tmi_desc_extent(&own) <= step)
			output->gaps_origin = (size_t)(place * step);
		else
			own = *dst;
		err = tmi_gaps_init(&output->gaps, &own, &lane);
	}
	if (err || !lane.length)
		return err;
	if (dst->block > 1 || lane.axis == (output->channels > 1 ? c : -1)) {
		output->pad = lane.length;
		return 0;
	}
	return tmi_gaps_init(&output->gaps, &own, NULL);
}

int tmi_output_init(struct tm_preprocessor *pre, unsigned int image)
{
	const struct tm_desc *dst = &pre->dst;
	struct tmi_output *output = &pre->output;
	const int n = tmi_format_find_axis(dst->format, 'N');
	const int c = tmi_format_find_axis(dst->format, 'C');
	const int h = tmi_format_find_axis(dst->format, 'H');
	const int w = tmi_format_find_axis(dst->format, 'W');
	const int err = check_tensor(dst, image);

	if (err)
		return err;
	output->kernels = tmi_kernels();
	output->width = (int32_t)dst->dims[w];
	output->height = (int32_t)dst->dims[h];
	output->channels = c < 0 ? 1 : (unsigned int)dst->dims[c];
	output->size = tmi_cast_size(dst->type);
	output->origin = (size_t)(tmi_desc_origin(dst) + (n < 0 ? 0 : image * dst->strides[n]));
	output->row_step = (ptrdiff_t)dst->strides[h];
	output->column_step = (ptrdiff_t)dst->strides[w];
	output->channel_step = output->channels == 1 || dst->block > 1 ? (ptrdiff_t)output->size :
									 (ptrdiff_t)dst->strides[c];
	return find_padding(output, dst, image);
}

static bool is_planar(const struct tmi_output *output)
{
	return output->column_step == (ptrdiff_t)output->size && !output->pad;
}

static bool is_interleaved(const struct tmi_output *output)
{
	return output->channel_step == (ptrdiff_t)output->size &&
	       output->column_step == (ptrdiff_t)(output->channels * output->size + output->pad);
}

static tmi_unresized_fn *choose_unresized(const struct tm_preprocessor *pre, enum tmi_store store)
{
	static const struct tmi_unresized *const builds[] = TMI_ISA_TABLE(tmi_unresized);
	const struct tmi_pixel_format *format = &tmi_pixel_formats[pre->src.format];
	const struct tmi_component *first = &format->component[pre->colour.sources[0]];
	const struct tm_rect *crop = &pre->mapping.crop;

	if (pre->output.staged || pre->mapping.scale_x != 1 || pre->mapping.scale_y != 1)
		return NULL;
	if (pre->colour.mix == TMI_MIX_YUV && format->planes < 3 && !((crop->x | crop->width) & 1))
		return builds[tmi_isa()]->yuv[store];
	if (pre->colour.mix != TMI_MIX_NONE || format->components != 3 ||
	    (store == TMI_STORE_BYTES_INTERLEAVED && (first->step != 3 || first->first)))
		return NULL;
	return builds[tmi_isa()]->rgb[store];
}

void tmi_output_choose_finisher(struct tm_preprocessor *pre)
{
	static const struct tmi_finishers *const builds[] = TMI_ISA_TABLE(tmi_finishers);
	tmi_finish_fn *const *finish = builds[tmi_isa()]->finish[pre->colour.mix];
	const unsigned int chunk = builds[tmi_isa()]->chunk;
	const bool is_narrow = pre->mapping.picture.width < (int32_t)chunk;
	struct tmi_output *output = &pre->output;
	enum tmi_store store = TMI_STORE_ANY;

	if (pre->colour.in_bytes)
		store = TMI_STORE_BYTES;
	else if (pre->dst.type == TM_F32 && !tmi_desc_is_quantised(&pre->dst))
		store = TMI_STORE_F32;
	else if (pre->dst.type == TM_F16 && !tmi_desc_is_quantised(&pre->dst))
		store = TMI_STORE_F16;
	output->staged = is_narrow || !is_planar(output);
	if (store == TMI_STORE_BYTES && !is_narrow && is_interleaved(output) && !output->pad &&
	    finish[TMI_STORE_BYTES_INTERLEAVED]) {
		store = TMI_STORE_BYTES_INTERLEAVED;
		output->staged = false;
	}
	output->finish = finish[store] ?: finish[TMI_STORE_ANY];
	output->unresized = choose_unresized(pre, store);
	output->chunk = chunk;
}

/* Moves `count` pixels of any steps into place. */
static void move_pixels(const struct tmi_output *output, char *to, size_t count, const char *from,
			ptrdiff_t channel_step, ptrdiff_t column_step)
{
	output->kernels->move(&(struct tmi_tile){ .src = from,
						  .dst = to,
						  .cols = output->channels,
						  .rows = count,
						  .src_col = channel_step,
						  .src_row = column_step,
						  .dst_col = output->channel_step,
						  .dst_row = output->column_step,
						  .size = output->size,
						  .pad = output->pad });
}

void tmi_finish_staged(const struct tmi_colour *colour, const struct tmi_finishing *whole)
{
	char stage[3][STAGE_COLUMNS * sizeof(float)] __attribute__((aligned(64)));
	const struct tmi_output *output =
		&container_of(colour, struct tm_preprocessor, colour)->output;
	struct tmi_finishing job;

	job.dst = stage[0];
	job.channel_step = sizeof(stage[0]);
	job.type = whole->type;
	job.ahead[0] = whole->ahead[0];
	job.ahead[1] = whole->ahead[1];
	job.pace = whole->pace;
	for (size_t x = 0; x < whole->count; x += STAGE_COLUMNS) {
		const size_t count = MIN(whole->count - x, STAGE_COLUMNS);

		for (size_t i = 0; i < 3; i++) {
			job.lines[0][i] = whole->lines[0][i] + x;
			job.lines[1][i] = whole->lines[1][i] + x;
			job.weights[i] = whole->weights[i];
		}
		job.count = (size_t)align_up(count, output->chunk);
		output->finish(colour, &job);
		move_pixels(output, whole->dst + (ptrdiff_t)x * output->column_step, count,
			    (const char *)stage, job.channel_step, (ptrdiff_t)output->size);
	}
}

/* Fills rows whose pixels are adjacent with copies of the first `pixel_bytes` of `pattern`. */
static void fill_runs(const struct tmi_output *output, char *to, size_t width, size_t height,
		      char pattern[PATTERN_BYTES])
{
	const size_t pixel_bytes = (size_t)output->column_step;
	const size_t most = PATTERN_BYTES / pixel_bytes * pixel_bytes;
	const bool is_one_run = output->row_step == (ptrdiff_t)(width * pixel_bytes);
	const size_t length = width * pixel_bytes * (is_one_run ? height : 1);
	struct tmi_tile tile = { .src = pattern, .src_col = 1, .dst_col = 1, .size = 1 };

	if (is_one_run && !memcmp(pattern, pattern + 1, pixel_bytes - 1)) {
		memset(to, pattern[0], length);
		return;
	}
	for (size_t made = pixel_bytes; made < MIN(most, length); made *= 2)
		memcpy(pattern + made, pattern, MIN(made, most - made));
	for (size_t y = 0; length >= most && y < (is_one_run ? 1 : height); y++) {
		tile.dst = to + (ptrdiff_t)y * output->row_step;
		tile.cols = most;
		tile.rows = length / most;
		tile.dst_row = (ptrdiff_t)most;
		output->kernels->move(&tile);
	}
	tile.dst = to + length / most * most;
	tile.cols = length % most;
	tile.rows = is_one_run ? 1 : height;
	tile.dst_row = output->row_step;
	if (tile.cols)
		output->kernels->move(&tile);
}

/* A share of the rows of a rectangle. */
static void fill(const struct tmi_output *output, char *dst, struct tm_rect rect, unsigned int part,
		 unsigned int parts)
{
	const size_t first = tmi_part_start((size_t)rect.height, part, parts);
	const size_t height = tmi_part_start((size_t)rect.height, part + 1, parts) - first;
	char pattern[PATTERN_BYTES] __attribute__((aligned(64)));
	const size_t width = (size_t)rect.width;
	char *to;

	if (!width || !height)
		return;
	to = tmi_pixel_at(output, dst, (size_t)rect.x, (size_t)rect.y + first);
	if (is_planar(output)) {
		for (ptrdiff_t c = 0; c < (ptrdiff_t)output->channels; c++) {
			memcpy(pattern, output->fill + (size_t)c * output->size, output->size);
			fill_runs(output, to + c * output->channel_step, width, height, pattern);
		}
	} else if (is_interleaved(output)) {
		memset(pattern, 0, (size_t)output->column_step);
		memcpy(pattern, output->fill, output->channels * output->size);
		fill_runs(output, to, width, height, pattern);
	} else {
		for (ptrdiff_t y = 0; y < (ptrdiff_t)height; y++)
			move_pixels(output, to + y * output->row_step, width, output->fill,
				    (ptrdiff_t)output->size, 0);
	}
}

void tmi_output_surround(const struct tm_preprocessor *pre, char *dst, unsigned int part,
			 unsigned int parts)
{
	const struct tmi_output *output = &pre->output;
	const struct tm_rect *picture = &pre->mapping.picture;
	const int32_t right = picture->x + picture->width, bottom = picture->y + picture->height;
	const struct tm_rect borders[] = {
		{ 0, 0, output->width, picture->y },
		{ 0, picture->y, picture->x, picture->height },
		{ right, picture->y, output->width - right, picture->height },
		{ 0, bottom, output->width, output->height - bottom },
	};

	for (size_t i = 0; i < ARRAY_SIZE(borders); i++)
		fill(output, dst, borders[i], part, parts);
	if (output->gaps.size != output->gaps.run)
		tmi_gaps_zero(&output->gaps, output->kernels->zero, dst + output->gaps_origin, part,
			      parts);
}
