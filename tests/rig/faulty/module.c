// SPDX-License-Identifier: GPL-2.0-only
/* Stands in for tm.ko, and commits the fault that is written to its parameter. */
#include <linux/module.h>
#include <linux/slab.h>

static void *last_block;

static int commit_fault(const char *fault, const struct kernel_param *parameter)
{
	WARN_ON(sysfs_streq(fault, "warn"));
	if (sysfs_streq(fault, "stay"))
		__module_get(THIS_MODULE);
	if (sysfs_streq(fault, "leak"))
		for (int i = 0; i < 16; i++)
			WRITE_ONCE(last_block, kmalloc(128, GFP_KERNEL));
	return 0;
}
module_param_call(fault, commit_fault, NULL, NULL, 0200);

MODULE_DESCRIPTION("Faults that the test rig must notice");
MODULE_LICENSE("GPL");
