// SPDX-License-Identifier: MIT
/* Makes a detector's input of a 1080p NV12 frame, and maps a point back to the frame. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include <libtm/preprocess.h>

static uint8_t nv12[1920 * 1080 * 3 / 2];
static float input[3][640][640];

int main(void)
{
	TM_OPTS(tm_preprocess_opts, opts, .fit = TM_FIT_LETTERBOX, .fill = TM_RGB(114),
		.scale = TM_RGB(1 / 255.f));
	const struct tm_preprocess_mapping *map;
	struct tm_preprocessor *preprocessor;
	const void *buffers[] = { nv12 };
	struct tm_frame_desc frame;
	struct tm_desc tensor;

	memset(nv12, 128, sizeof(nv12));

	tm_frame_desc_init(&frame, TM_PIXEL_NV12, 1920, 1080);
	frame.matrix = TM_MATRIX_BT709;
	frame.range = TM_RANGE_LIMITED;
	tm_desc_init(&tensor, TM_F32, TM_NCHW, TM_DIMS(1, 3, 640, 640));
	if (tm_preprocessor_create(&frame, &tensor, &opts, &preprocessor) ||
	    tm_preprocessor_run(preprocessor, buffers, input))
		errx(1, "%s", tm_error_message());

	map = tm_preprocessor_mapping(preprocessor);
	printf("(100, 200) of the input is (%g, %g) of the frame\n",
	       100 * map->scale_x + map->offset_x, 200 * map->scale_y + map->offset_y);

	printf("the border is %.3f and the picture %.3f\n", input[0][0][0], input[0][320][320]);
	tm_preprocessor_destroy(preprocessor);
	return 0;
}
