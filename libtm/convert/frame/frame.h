/* SPDX-License-Identifier: MIT */
/*
 * A frame's conversion, reduced to tables.
 *
 * The picture is made a row of a strip at a time, in two steps. A sampler for each plane resizes
 * source rows into lines, which hold a 16-bit word for each column of each component and stay in
 * the first-level cache. A finisher blends two sets of lines, mixes the components into channels,
 * and stores them. Rows that no tap reaches are never read.
 *
 * A finisher takes a chunk at a time, of as many columns as a vector has bytes. Lines hold a
 * chunk's columns in the order that spares it from moving them between lanes, and their last chunk
 * overlaps the one before it, so that it ends with the picture.
 */
#ifndef LIBTM_CONVERT_FRAME_FRAME_H
#define LIBTM_CONVERT_FRAME_FRAME_H

#include <libtm/preprocess.h>

#include "libtm/convert/plan.h"
#include "libtm/descriptor/pixel.h"

#define TMI_STRIP 1024 /* columns */
#define TMI_WIDEST_VECTOR 64 /* bytes */
#define TMI_LINE_BITS 6 /* a line's words have at least this many bits of fraction */
#define TMI_MOST_AHEAD 64 /* bytes of each row, for each lane of a chunk */
#define TMI_WINDOW_BYTES 16

/* A row or column of the picture is first + (second - first) * weight / 2^15 of the frame's. */
struct tmi_tap {
	uint16_t first, second;
	int16_t weight; /* 0 if the two are the same */
};

/* One call of a sampler. */
struct tmi_sampling {
	const uint8_t *rows[2]; /* the second is NULL, or is blended in by `weight` */
	int16_t weight;
	size_t ahead[2]; /* from the first row to the two that are likely to come next */
	size_t start, count; /* columns */
	int16_t (*lines)[TMI_STRIP];
};

struct tmi_sampler;
typedef void tmi_sample_fn(const struct tmi_sampler *sampler, const struct tmi_sampling *job);

/*
 * Each lane of a vector makes 8 columns, by looking their taps up in `loads` runs of the row's
 * bytes. These are 1, 2 or 4 whole windows, or 8 halves of a window with a column in each.
 */
struct tmi_gathering {
	const uint32_t *offsets; /* [vector][load][lane] */
	const uint8_t *indices; /* [vector][window][lookup][lane][byte] */
	const int16_t *weights;
};

struct tmi_sampler {
	tmi_sample_fn *sample;
	unsigned int first_component, components;
	unsigned int loads; /* 0: a sample at a time */
	unsigned int row_shift;
	struct {
		uint8_t first, step, shift;
	} layout[3]; /* the last component's is repeated */
	/* Each weight is given as the shares of both taps, in a byte each, of the line's unit. */
	bool has_shares;
	const struct tmi_tap *columns;
	struct tmi_gathering tables;
	/*
	 * At a whole ratio, the first `periodic` places of a line all use the tables of the first
	 * vector, with the row moved on by these many bytes after each half of a chunk.
	 */
	size_t periodic, advances[2];
	size_t pitch;
};

/* Lookups in one window give 16 bytes each, and a column takes two for each component. */
static inline unsigned int tmi_lookups_of_window(unsigned int windows, unsigned int components)
{
	return (components + windows - 1) / windows;
}

enum tmi_mix {
	TMI_MIX_NONE, /* channel c comes of component c, which is of full range */
	TMI_MIX_RANGE, /* the same, of limited range */
	TMI_MIX_YUV, /* of a chroma and Y, but the middle channel of all three */
	TMI_MIX_GREY, /* one channel, of all three */
	TMI_MIXES
};

/* The same number throughout the widest vector, so that a finisher has nothing to set up. */
struct tmi_splat {
	uint32_t bits[TMI_WIDEST_VECTOR / 4];
} __attribute__((aligned(TMI_WIDEST_VECTOR)));

/*
 * word = bias + the sum of line * factor / 2^15, over the components that the mix says.
 * In bytes, the result is clamp(word >> shift, 0, span) + low. Without a mix nothing is out of
 * range, and it is clamp(word >> shift, 0, 255) ^ flip.
 * Otherwise it is (TMI_WORD_ORIGIN + max(word, low) - mean) * gain + zero_point, where the bias
 * puts white at the top of a word, so that it saturates there.
 * Without a mix, that is (line - mean) * gain + zero_point.
 */
struct tmi_channel {
	struct tmi_splat factors[3], bias, low, span;
	struct tmi_splat mean, gain, zero_point;
};

/* With these upper bits, a word is this float plus itself. */
#define TMI_WORD_ORIGIN 0x1p23
#define TMI_WORD_ORIGIN_BITS 0x4b00

struct tmi_colour {
	struct tmi_channel channels[3];
	enum tmi_mix mix;
	bool in_bytes;
	uint8_t shift, flip;
	uint8_t sources[3]; /* the component that is in each place of the mix */
};

/* One call of a finisher. */
struct tmi_finishing {
	const int16_t *lines[2][3];
	int16_t weights[3]; /* of each second line */
	size_t count; /* the last chunk ends here, even if it must start before `dst` */
	char *dst;
	ptrdiff_t channel_step; /* unless it interleaves */
	enum tm_type type;
	/* Memory would be idle meanwhile, so each chunk asks for `pace` bytes of the next rows. */
	uintptr_t ahead[2];
	size_t pace;
};

typedef void tmi_finish_fn(const struct tmi_colour *colour, const struct tmi_finishing *job);

enum tmi_store {
	TMI_STORE_BYTES,
	TMI_STORE_BYTES_INTERLEAVED,
	TMI_STORE_F32,
	TMI_STORE_F16,
	TMI_STORE_ANY,
	TMI_STORES
};

struct tmi_samplers {
	unsigned int lanes; /* 0 if lookups are slow */
	tmi_sample_fn *singly;
	tmi_sample_fn *by_windows[3][4]; /* [components - 1][log2(loads)] */
};

struct tmi_finishers {
	unsigned int chunk;
	tmi_finish_fn *finish[TMI_MIXES][TMI_STORES]; /* NULL where there is none */
};

/* Does the whole job on rows of a picture that is not resized. It starts at `dst`. */
typedef void tmi_unresized_fn(const struct tm_preprocessor *pre, const uint8_t *const *planes,
			      char *dst, size_t first_row, size_t end_row);

/* NULL where there is none. The picture is at least a chunk wide. */
struct tmi_unresized {
	tmi_unresized_fn *rgb[TMI_STORES]; /* of full range */
	tmi_unresized_fn *yuv[TMI_STORES]; /* in one or two planes, cropped to whole pairs */
};

TMI_ISA_DECLARE(const struct tmi_unresized, tmi_unresized);
TMI_ISA_DECLARE(const struct tmi_samplers, tmi_samplers);
TMI_ISA_DECLARE(const struct tmi_finishers, tmi_finishers);

/* The image that is written. Steps are in bytes. */
struct tmi_output {
	const struct tmi_kernels *kernels;
	tmi_finish_fn *finish;
	tmi_unresized_fn *unresized; /* NULL: through lines */
	unsigned int chunk;
	int32_t width, height;
	unsigned int channels;
	size_t size; /* of an element */
	size_t pad; /* bytes to zero after each pixel's channels */
	size_t origin;
	ptrdiff_t channel_step, column_step, row_step;
	bool staged; /* the finisher writes to a buffer, which is then moved into place */
	char fill[3 * sizeof(float)]; /* an element for each channel */
	size_t gaps_origin;
	struct tmi_gaps gaps;
};

struct tm_preprocessor {
	struct tm_frame_desc src;
	struct tm_desc dst;
	float scales[3]; /* of `dst` */
	int32_t zero_points[3];
	struct tm_preprocess_mapping mapping;
	unsigned int threads;

	bool has_shares;
	int unit; /* what a sample of 1 is in a line */
	struct tmi_tap *rows;
	bool rows_recur; /* neighbouring rows of the picture share rows of the frame */
	size_t first_byte,
		pace; /* of the first plane: where the crop starts, and a chunk's share */
	unsigned int sampler_count;
	struct tmi_sampler samplers[TM_MAX_PLANES];
	struct tmi_colour colour;
	struct tmi_output output;
	void *tables[1 + TM_MAX_PLANES]; /* to free */
};

/* These fill in a preprocessor that has its descriptors, in this order. */
int tmi_output_init(struct tm_preprocessor *pre, unsigned int image);
int tmi_geometry_place(struct tm_preprocessor *pre, const struct tm_preprocess_opts *opts);
int tmi_colour_init(struct tm_preprocessor *pre, const struct tm_preprocess_opts *opts);
void tmi_output_choose_finisher(struct tm_preprocessor *pre);
int tmi_geometry_tabulate(struct tm_preprocessor *pre, enum tm_filter filter);

static inline char *tmi_pixel_at(const struct tmi_output *output, char *dst, size_t x, size_t y)
{
	return dst + output->origin + (ptrdiff_t)y * output->row_step +
	       (ptrdiff_t)x * output->column_step;
}

/* For a preprocessor's own colours: runs its finisher into a buffer, and moves that into place. */
tmi_finish_fn tmi_finish_staged;

/* A share of all that is not the picture: the border and the padding. */
void tmi_output_surround(const struct tm_preprocessor *pre, char *dst, unsigned int part,
			 unsigned int parts);

void tmi_preprocess(const struct tm_preprocessor *pre, const void *const *buffers, char *dst,
		    unsigned int part, unsigned int parts);

#endif
