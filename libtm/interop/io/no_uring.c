// SPDX-License-Identifier: MIT
/* In place of uring.c, after `make WITH_URING=0`. */
#include "libtm/interop/io/transfer.h"

bool tmi_uring_run(struct tm_transfer *transfer)
{
	(void)transfer;
	return false;
}
