// SPDX-License-Identifier: MIT
/* Fills a tensor from an image in another layout, looks at part of it, and imports over it. */
#include <stdio.h>
#include <stdlib.h>

#include <libtm/tm.h>

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", tm_error_message());
		exit(1);
	}
}

int main(void)
{
	static uint8_t rgb[8][8][3] = { { { 10, 20, 30 } } };
	static float outside[3][8][8] = { [1] = { { 99 } } };
	const int64_t origin[] = { 0, 1, 0, 0 }, dims[] = { 1, 1, 8, 8 };
	struct tm_tensor *input, *green;
	struct tm_desc desc, image;
	float own, imported;
	void *data;

	check(tm_desc_init(&desc, TM_F32, TM_NCHW, TM_DIMS(1, 3, 8, 8)));
	check(tm_tensor_create(&desc, NULL, &input));

	check(tm_desc_init(&image, TM_U8, TM_NHWC, TM_DIMS(1, 8, 8, 3)));
	check(tm_tensor_set_user_desc(input, &image));
	check(tm_tensor_copy_from(input, rgb, sizeof(rgb)));

	check(tm_tensor_slice(input, origin, dims, &green));
	check(tm_tensor_map(green, TM_READ, TM_FOREVER, &data));
	own = *(const float *)data;
	check(tm_tensor_unmap(green));

	check(tm_tensor_import(input, tm_source_host(outside, sizeof(outside))));
	imported = *(const float *)tm_tensor_data(green);
	check(tm_tensor_unimport(input));

	printf("the first green value is %g, and %g while imported\n", own, imported);
	tm_tensor_unref(green);
	tm_tensor_unref(input);
	return own != 20 || imported != 99;
}
