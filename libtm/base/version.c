// SPDX-License-Identifier: MIT
#include <libtm/core.h>

const char *tm_version_string(void)
{
	return TM_VERSION;
}
