// SPDX-License-Identifier: GPL-2.0-only
#include <linux/miscdevice.h>

#include "arena.h"
#include "binding.h"
#include "compat.h"
#include "control.h"
#include "device.h"
#include "dmabuf.h"

static int control_info(struct tm_call *call)
{
	struct tm_region_totals regions = tm_region_totals();
	struct tm_ioc_info *info = &call->arg.info;

	info->features = tm_can_write_combine() ? TM_FEATURE_WRITE_COMBINE : 0;
	if (tm_cma_pages() > regions.reusable_pages)
		info->features |= TM_FEATURE_CMA;
	info->page_size = PAGE_SIZE;
	info->region_count = regions.count;
	info->max_blob_size = TM_IOC_BLOB_MAX;
	info->max_sync_count = TM_IOC_SYNC_MAX;
	info->max_arena_size = TM_MAX_ARENA_SIZE;
	info->buddy_size = (u64)MAX_ORDER_NR_PAGES << PAGE_SHIFT;
	return tm_reply(call);
}

static int control_usage(struct tm_call *call)
{
	return tm_owner_usage(call->object, &call->arg.usage) ?: tm_reply(call);
}

static int control_region(struct tm_call *call)
{
	if (call->arg.region.reserved)
		return -EINVAL;
	return tm_region_describe(&call->arg.region) ?: tm_reply(call);
}

static const struct tm_command control_commands[] = {
	TM_COMMAND(TM_IOC_CPU_SYNC, tm_dmabuf_cpu_sync, tm_ioc_sync, ranges),
	TM_COMMAND(TM_IOC_BUF_INFO, tm_dmabuf_info, tm_ioc_buf_info, size),
	TM_COMMAND(TM_IOC_INFO, control_info, tm_ioc_info, buddy_size),
	TM_COMMAND(TM_IOC_USAGE, control_usage, tm_ioc_usage, quarantined_bytes),
	TM_COMMAND(TM_IOC_REGION, control_region, tm_ioc_region, name),
	TM_COMMAND(TM_IOC_ARENA_CREATE, tm_arena_create, tm_ioc_arena_create, region),
	TM_COMMAND(TM_IOC_DEVICE_OPEN, tm_device_open, tm_ioc_device_open, name),
	TM_COMMAND(TM_IOC_QUARANTINE_RELEASE, tm_binding_release_quarantine,
		   tm_ioc_quarantine_release, name),
	{}
};

static long control_ioctl(struct file *file, unsigned int number, unsigned long user)
{
	return tm_dispatch(control_commands, file, number, user);
}

static int control_open(struct inode *inode, struct file *file)
{
	file->private_data = tm_owner_create();
	return file->private_data ? nonseekable_open(inode, file) : -ENOMEM;
}

static int control_release(struct inode *inode, struct file *file)
{
	tm_owner_put(file->private_data);
	return 0;
}

static void control_show_fdinfo(struct seq_file *out, struct file *file)
{
	tm_owner_show_fdinfo(file->private_data, out);
}

static const struct file_operations control_operations = {
	.owner = THIS_MODULE,
	.open = control_open,
	.unlocked_ioctl = control_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = control_release,
	.show_fdinfo = control_show_fdinfo,
};

static const struct attribute_group *control_groups[] = { &tm_usage_group, NULL };

static struct miscdevice control_node = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "tm",
	.mode = 0660,
	.fops = &control_operations,
	.groups = control_groups,
};

int tm_control_init(void)
{
	return misc_register(&control_node);
}

void tm_control_exit(void)
{
	misc_deregister(&control_node);
}
