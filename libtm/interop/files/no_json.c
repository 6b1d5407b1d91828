// SPDX-License-Identifier: MIT
/* In place of safetensors.c, after `make WITH_JSON=0`. */
#include "libtm/interop/files/header.h"

static int fail_absent(void)
{
	return tmi_fail(ENOTSUP, "safetensors needs jansson, and libtm was built with WITH_JSON=0");
}

int tmi_safetensors_parse(struct tmi_header *header, const char *text, size_t length)
{
	(void)header;
	(void)text;
	(void)length;
	return fail_absent();
}

int tmi_safetensors_print(const struct tmi_header *header, char **text)
{
	(void)header;
	(void)text;
	return fail_absent();
}
