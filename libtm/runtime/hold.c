// SPDX-License-Identifier: MIT
/* What managers and factories both do with their user's allocator and functions. */
#include "libtm/allocator/cache.h"
#include "libtm/runtime/runtime.h"

int tmi_allocator_hold(struct tm_allocator *allocator)
{
	const int err = allocator ? tmi_allocator_check_own(allocator) : 0;

	if (allocator && !err)
		tmi_allocator_count_user(allocator, 1);
	return err;
}

void tmi_allocator_let_go(struct tm_allocator *allocator)
{
	if (allocator)
		tmi_allocator_count_user(allocator, -1);
}

void tmi_callback_begin(void)
{
	tmi_error_clear();
}

int tmi_callback_end(int result, const char *name)
{
	const char *const message = result ? tm_error_message() : "";

	if (result > 0)
		return tmi_fail(EINVAL, "%s returned %d, not 0 or a negative errno", name, result);
	if (*message)
		return tmi_fail(-result, "%s failed: %s", name, message);
	return result ? tmi_fail(-result, "%s failed: %m", name) : 0;
}
