// SPDX-License-Identifier: MIT
/* Turns an 8-bit RGB image into a normalised f32 NCHW input, in one pass. */
#include <stdio.h>

#include <libtm/tm.h>

static uint8_t pixels[224][224][3] = { { { 255, 0, 51 } } };
static float planes[3][224][224];

int main(void)
{
	static const float scale[] = { 2 / 255.0f, 2 / 255.0f, 2 / 255.0f },
			   bias[] = { -1, -1, -1 };
	TM_OPTS(tm_convert_opts, opts, .scale = scale, .bias = bias, .channels = 3);
	struct tm_desc image, input;

	if (tm_desc_init(&image, TM_U8, TM_NHWC, TM_DIMS(1, 224, 224, 3)) ||
	    tm_desc_init(&input, TM_F32, TM_NCHW, TM_DIMS(1, 3, 224, 224)) ||
	    tm_convert(&image, pixels, &input, planes, &opts)) {
		fprintf(stderr, "%s\n", tm_error_message());
		return 1;
	}
	printf("the first pixel is %.1f %.1f %.1f\n", planes[0][0][0], planes[1][0][0],
	       planes[2][0][0]);
	return 0;
}
