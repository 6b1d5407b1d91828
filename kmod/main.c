// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "account.h"
#include "binding.h"
#include "compat.h"
#include "contiguous.h"
#include "control.h"
#include "region.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static const struct {
	int (*init)(void);
	void (*exit)(void);
} parts[] = {
	{ tm_account_init, tm_account_exit }, { tm_contiguous_init, tm_contiguous_exit },
	{ tm_region_init, tm_region_exit },   { tm_binding_init, tm_binding_exit },
	{ tm_control_init, tm_control_exit },
};

static void stop_parts(size_t count)
{
	while (count--)
		parts[count].exit();
}

static int __init tm_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		int err = parts[i].init();

		if (err) {
			stop_parts(i);
			return err;
		}
	}
	return 0;
}

static void __exit tm_exit(void)
{
	stop_parts(ARRAY_SIZE(parts));
}

module_init(tm_init);
module_exit(tm_exit);

MODULE_DESCRIPTION("Aligned, DMA-able memory for tensors, by mmap and dma-buf");
MODULE_LICENSE("GPL");
TM_IMPORT_NS("DMA_BUF");
