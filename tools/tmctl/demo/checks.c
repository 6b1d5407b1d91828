// SPDX-License-Identifier: MIT
#include <string.h>

#include "demo.h"

#define WIPED 0xa5

int check_call(int err, const char *job)
{
	return err ? fail("cannot %s: %s", job, tm_error_message()) : EXIT_OK;
}

static int compare(const uint8_t *found, const uint8_t *expected, size_t size, const char *what)
{
	size_t at = 0;

	if (!memcmp(found, expected, size))
		return EXIT_OK;
	while (at < size - 1 && found[at] == expected[at])
		at++;
	return fail("wrong byte in %s: byte %zu is %u, not %u", what, at, found[at], expected[at]);
}

int check_bytes(struct tm_tensor *tensor, const void *expected, size_t size, const char *what)
{
	void *data;
	int status;

	if (check_call(tm_tensor_map(tensor, TM_READ, DEMO_TIMEOUT_MS, &data), "map a tensor"))
		return EXIT_FAILED;
	status = compare(data, expected, size, what);
	return check_call(tm_tensor_unmap(tensor), "unmap a tensor") ?: status;
}

int wipe(struct tm_tensor *tensor)
{
	void *data;

	if (check_call(tm_tensor_map(tensor, TM_WRITE, DEMO_TIMEOUT_MS, &data), "map a tensor"))
		return EXIT_FAILED;
	memset(data, WIPED, (size_t)tm_tensor_desc(tensor)->size);
	return check_call(tm_tensor_unmap(tensor), "unmap a tensor");
}

void fill_with_noise(uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)((uint32_t)i * 2654435761U >> 24);
}
