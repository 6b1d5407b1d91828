// SPDX-License-Identifier: MIT
/* The colour matrix, normalisation and quantisation, folded into a finisher's constants. */
#include <math.h>

#include "libtm/base/error.h"
#include "libtm/convert/frame/frame.h"

#define PIXEL_BITS 4 /* of fraction, in a mixed word that goes on to be a float */

/* channel = the sum of factor * (component - zero) */
struct matrix {
	double factors[3][3];
	int zeros[3];
};

/* stored value = (pixel - mean) * gain + zero_point */
struct scaling {
	double mean, gain, zero_point;
};

/* The shares of red and of blue in luma, from ITU-R BT.601, BT.709 and BT.2020. */
static const double luma_shares[][2] = {
	[TM_MATRIX_BT601] = { 0.299, 0.114 },
	[TM_MATRIX_BT709] = { 0.2126, 0.0722 },
	[TM_MATRIX_BT2020] = { 0.2627, 0.0593 },
};

/* To the nearest whole number, with halves upwards; libm would be slow to load for this alone. */
static double rounded(double value)
{
	const double inside = MIN(MAX(value, -0x1p30), 0x1p30) + 0.5, whole = (int)inside;

	return whole > inside ? whole - 1 : whole;
}

static void splat(struct tmi_splat *splat, uint32_t bits)
{
	for (size_t i = 0; i < ARRAY_SIZE(splat->bits); i++)
		splat->bits[i] = bits;
}

static void splat_word(struct tmi_splat *words, double value)
{
	splat(words, (uint16_t)(int)value * 0x10001u);
}

static void splat_float(struct tmi_splat *floats, double value)
{
	splat(floats, (uint32_t)(union tmi_word){ .real = (float)value }.integer);
}

static void splat_byte(struct tmi_splat *bytes, int value)
{
	splat(bytes, (uint8_t)value * 0x1010101u);
}

static int to_byte(double value)
{
	return (int)rounded(MIN(MAX(value, 0), 255));
}

static void set_mix(struct tmi_colour *colour, enum tmi_mix mix, uint8_t a, uint8_t b, uint8_t c)
{
	colour->mix = mix;
	colour->sources[0] = a;
	colour->sources[1] = b;
	colour->sources[2] = c;
}

/* The first channel's own chroma comes first, and the last one's last. */
static struct matrix mix_yuv(struct tmi_colour *colour, const struct tm_frame_desc *src, bool bgr)
{
	const bool limited = src->range == TM_RANGE_LIMITED;
	const double first = luma_shares[src->matrix][bgr], last = luma_shares[src->matrix][!bgr];
	const double luma = limited ? 255. / 219 : 1, chroma = limited ? 255. / 224 : 1;
	const double a = 2 * (1 - first) * chroma, c = 2 * (1 - last) * chroma;
	const double green = 1 - first - last;

	set_mix(colour, TMI_MIX_YUV, bgr ? 1 : 2, 0, bgr ? 2 : 1);
	return (struct matrix){
		{ { a, luma, 0 }, { -a * first / green, luma, -c * last / green }, { 0, luma, c } },
		{ 128, limited ? 16 : 0, 128 }
	};
}

static struct matrix choose_mix(struct tm_preprocessor *pre, bool bgr)
{
	const struct tmi_pixel_format *format = &tmi_pixel_formats[pre->src.format];
	const int black = pre->src.range == TM_RANGE_LIMITED ? 16 : 0;
	const double *shares = luma_shares[TM_MATRIX_BT601], gain = black ? 255. / 219 : 1;
	const enum tmi_mix plain = black ? TMI_MIX_RANGE : TMI_MIX_NONE;
	const bool is_rgb = format->components == 3 && !format->shift_x;
	struct matrix matrix = { { { gain, 0, 0 }, { 0, gain, 0 }, { 0, 0, gain } },
				 { black, black, black } };

	if (pre->output.channels == 1) {
		set_mix(&pre->colour, TMI_MIX_GREY, 0, is_rgb, 2 * is_rgb);
		if (is_rgb) {
			matrix.factors[0][0] = gain * shares[0];
			matrix.factors[0][1] = gain * (1 - shares[0] - shares[1]);
			matrix.factors[0][2] = gain * shares[1];
		}
	} else if (format->shift_x) {
		return mix_yuv(&pre->colour, &pre->src, bgr);
	} else if (is_rgb) {
		set_mix(&pre->colour, plain, bgr ? 2 : 0, 1, bgr ? 0 : 2);
	} else {
		set_mix(&pre->colour, plain, 0, 0, 0);
	}
	return matrix;
}

/* What the sum of a channel's products needs added, and the ends of its range. */
struct products {
	double bias, least, most;
};

/*
 * Sets the factors that make pixel * gain * 2^bits. The bias cancels just what the kernel's
 * rounding makes of the zeros, so that black is black and grey has no tint.
 */
static struct products fix_factors(struct tm_preprocessor *pre, const struct matrix *matrix,
				   unsigned int c, double gain, int bits)
{
	struct tmi_channel *channel = &pre->colour.channels[c];
	struct products sum = { 0 };

	for (int i = 0; i < 3; i++) {
		const double factor =
			rounded(matrix->factors[c][i] * gain * (1 << (15 + bits)) / pre->unit);

		if (fabs(factor) > INT16_MAX)
			return (struct products){ .most = INFINITY };
		splat_word(&channel->factors[i], factor);
		sum.bias -= rounded(matrix->zeros[i] * pre->unit * factor / 0x1p15);
		*(factor < 0 ? &sum.least : &sum.most) += 255 * pre->unit * factor / 0x1p15;
	}
	return sum;
}

static double stored(const struct scaling *scaling, double pixel)
{
	return (pixel - scaling->mean) * scaling->gain + scaling->zero_point;
}

/* Whether 8-bit results can be worked out in 16-bit words, with `bits` of fraction. */
static bool fold_into_bytes(struct tm_preprocessor *pre, const struct matrix *matrix,
			    const struct scaling *scalings, int bits)
{
	struct tmi_colour *colour = &pre->colour;

	colour->shift = (uint8_t)bits;
	colour->flip = pre->dst.type == TM_I8 ? 128 : 0;
	for (unsigned int c = 0; c < pre->output.channels; c++) {
		const double black = stored(&scalings[c], 0) + colour->flip;
		const double white = stored(&scalings[c], 255) + colour->flip;
		const struct products sum = fix_factors(pre, matrix, c, scalings[c].gain, bits);
		const double bias = sum.bias + rounded((black + 0.5) * (1 << bits));
		const int low = colour->mix == TMI_MIX_NONE ? 0 : to_byte(MIN(black, white));

		if (bias + sum.least - (MAX(colour->flip, low) << bits) < INT16_MIN + 2 ||
		    bias + sum.most > INT16_MAX - 2)
			return false;
		splat_word(&colour->channels[c].bias, bias - (low << bits));
		splat_byte(&colour->channels[c].low, low ^ colour->flip);
		splat_byte(&colour->channels[c].span, to_byte(MAX(black, white)) - low);
	}
	return true;
}

static void fold_into_floats(struct tm_preprocessor *pre, const struct matrix *matrix,
			     const struct scaling *scalings)
{
	struct tmi_colour *colour = &pre->colour;

	for (unsigned int c = 0; c < pre->output.channels; c++) {
		struct tmi_channel *channel = &colour->channels[c];
		const double black = INT16_MAX - (255 << PIXEL_BITS);
		double one = pre->unit, origin = 0; /* what a pixel's step adds, and to what */

		if (colour->mix != TMI_MIX_NONE) {
			one = 1 << PIXEL_BITS;
			origin = TMI_WORD_ORIGIN + black;
			splat_word(&channel->bias,
				   black + fix_factors(pre, matrix, c, 1, PIXEL_BITS).bias);
			splat_word(&channel->low, black);
		}
		splat_float(&channel->mean, origin + scalings[c].mean * one);
		splat_float(&channel->gain, scalings[c].gain / one);
		splat_float(&channel->zero_point, scalings[c].zero_point);
	}
}

static int check_encoding(const struct tm_preprocessor *pre)
{
	const struct tm_frame_desc *src = &pre->src;

	if (!tmi_pixel_formats[src->format].shift_x)
		return 0;
	if (src->matrix == TM_MATRIX_UNKNOWN && pre->output.channels > 1)
		return tmi_fail(
			EINVAL,
			"the %s frame's colour matrix is unknown: set `matrix` to TM_MATRIX_BT601 or TM_MATRIX_BT709",
			tm_pixel_format_name(src->format));
	if (src->range == TM_RANGE_UNKNOWN)
		return tmi_fail(
			EINVAL,
			"the %s frame's colour range is unknown: set `range` to TM_RANGE_LIMITED or TM_RANGE_FULL",
			tm_pixel_format_name(src->format));
	return 0;
}

static int read_scaling(struct tm_preprocessor *pre, const struct tm_preprocess_opts *opts,
			unsigned int c, struct scaling *scaling)
{
	const bool scaled = opts->scale[0] != 0 || opts->scale[1] != 0 || opts->scale[2] != 0;

	*scaling = (struct scaling){ opts->mean[c],
				     (scaled ? (double)opts->scale[c] : 1) / pre->scales[c],
				     pre->zero_points[c] };
	if (!(fabs(scaling->mean) < 1e30 && fabs(scaling->gain) < 1e30 && isfinite(opts->fill[c])))
		return tmi_fail(EINVAL,
				"channel %u has mean %g, scale %g and fill %g: give finite numbers",
				c, opts->mean[c], opts->scale[c], opts->fill[c]);
	if (scaled && opts->scale[c] == 0)
		return tmi_fail(EINVAL, "channel %u has a scale of 0: give one for each channel",
				c);
	return 0;
}

static int set_fill(struct tm_preprocessor *pre, const float *pixel, const struct scaling *scalings)
{
	const int64_t channels = pre->output.channels;
	struct tm_desc reals, elements;
	float values[3];

	for (int64_t c = 0; c < channels; c++)
		values[c] = (float)stored(&scalings[c], pixel[c]);
	return tm_desc_init(&reals, TM_F32, TM_PLAIN, 1, &channels)		      ?:
		       tm_desc_init(&elements, pre->dst.type, TM_PLAIN, 1, &channels) ?:
		       tm_convert(&reals, values, &elements, pre->output.fill, NULL);
}

int tmi_colour_init(struct tm_preprocessor *pre, const struct tm_preprocess_opts *opts)
{
	struct scaling scalings[3] = { 0 };
	struct matrix matrix;
	int err = check_encoding(pre);

	for (unsigned int c = 0; !err && c < pre->output.channels; c++)
		err = read_scaling(pre, opts, c, &scalings[c]);
	if (!err)
		err = set_fill(pre, opts->fill, scalings);
	if (err)
		return err;
	matrix = choose_mix(pre, opts->order == TM_ORDER_BGR);
	/* With fewer bits than these, the terms' rounding could add up to a whole step. */
	for (int bits = TMI_LINE_BITS; pre->output.size == 1 && bits >= 3; bits--) {
		pre->colour.in_bytes = fold_into_bytes(pre, &matrix, scalings, bits);
		if (pre->colour.in_bytes)
			return 0;
	}
	fold_into_floats(pre, &matrix, scalings);
	return 0;
}
