// SPDX-License-Identifier: MIT
/* A detector's input, made from the colour bars and checked against their known colours. */
#include <stdlib.h>

#include "demo.h"

#define BORDER 114
/* vivid rounds each bar to 8-bit YUV, which moves it by up to this much. */
#define TOLERANCE 3

static const uint8_t border[3] = TM_RGB(BORDER);
static const uint8_t bars[8][3] = {
	{ 255, 255, 255 }, { 255, 255, 0 }, { 0, 255, 255 }, { 0, 255, 0 },
	{ 255, 0, 255 },   { 255, 0, 0 },   { 0, 0, 255 },   { 0, 0, 0 },
};

int model_open(struct model *model, const struct tm_frame_desc *frames)
{
	TM_OPTS(tm_preprocess_opts, opts, .fit = TM_FIT_LETTERBOX, .fill = TM_RGB(BORDER));
	struct tm_desc desc;

	tm_desc_init(&desc, TM_U8, TM_NHWC, TM_DIMS(1, MODEL_SIDE, MODEL_SIDE, 3));
	return check_call(tm_tensor_create(&desc, NULL, &model->input) ?:
				  tm_preprocessor_create(frames, &desc, &opts,
							 &model->preprocessor),
			  "prepare the model's input");
}

void model_close(struct model *model)
{
	tm_preprocessor_destroy(model->preprocessor);
	tm_tensor_unref(model->input);
}

/* NULL at a bar's edge, where two colours mix. */
static const uint8_t *colour_at(const struct tm_rect *picture, int x, int y)
{
	const int bar_width = MODEL_SIDE / 8, within = x % bar_width;

	if (y < picture->y || y >= picture->y + picture->height)
		return border;
	return within && within < bar_width - 1 ? bars[x / bar_width] : NULL;
}

static int check_pixels(const struct tm_rect *picture, const uint8_t *pixel)
{
	for (int i = 0; i < MODEL_SIDE * MODEL_SIDE; i++, pixel += 3) {
		const int x = i % MODEL_SIDE, y = i / MODEL_SIDE;
		const uint8_t *const colour = colour_at(picture, x, y);

		for (int channel = 0; colour && channel < 3; channel++)
			if (abs(pixel[channel] - colour[channel]) > TOLERANCE)
				return fail("wrong byte in the model's input: "
					    "channel %d at %d,%d is %u, not %u",
					    channel, x, y, pixel[channel], colour[channel]);
	}
	return EXIT_OK;
}

int model_check_input(const struct model *model, struct tm_frame *frame)
{
	void *pixels;
	int status;

	if (wipe(model->input) ||
	    check_call(tm_frame_preprocess(frame, model->preprocessor, model->input,
					   DEMO_TIMEOUT_MS),
		       "make the model's input") ||
	    check_call(tm_tensor_map(model->input, TM_READ, DEMO_TIMEOUT_MS, &pixels),
		       "map a tensor"))
		return EXIT_FAILED;
	status = check_pixels(&tm_preprocessor_mapping(model->preprocessor)->picture, pixels);
	tm_tensor_unmap(model->input);
	return status;
}
