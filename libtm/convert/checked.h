/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_CONVERT_CHECKED_H
#define LIBTM_CONVERT_CHECKED_H

#include <libtm/convert.h>

/* As tm_convert() without options, for descriptors that have passed tmi_desc_check_known(). */
int tmi_convert_checked(const struct tm_desc *src_desc, const void *src,
			const struct tm_desc *dst_desc, void *dst);

#endif
