// SPDX-License-Identifier: GPL-2.0-only
#include <linux/anon_inodes.h>
#include <linux/dma-map-ops.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "binding.h"
#include "device.h"

struct tm_device {
	struct tm_binding *binding;
	struct tm_owner *owner;
	u32 limits;
	struct xarray mappings; /* by handle, under the binding's lock */
	u32 next_handle;
};

/* A copy, since user memory is not touched under a lock that an unbind waits for. */
struct segment_list {
	struct tm_ioc_segment *segments;
	u32 stored, total;
};

static int list_segments(const struct tm_mapping *mapping, u32 room, struct segment_list *list)
{
	list->total = tm_dma_segments(&mapping->dma, NULL, 0);
	list->stored = min(room, list->total);
	list->segments = kvmalloc_array(list->stored, sizeof(*list->segments), GFP_KERNEL_ACCOUNT);
	if (!list->segments)
		return -ENOMEM;
	tm_dma_segments(&mapping->dma, list->segments, list->stored);
	return 0;
}

static int reply_segments(struct tm_call *call, const struct segment_list *list, u64 user)
{
	if (copy_to_user(u64_to_user_ptr(user), list->segments,
			 array_size(list->stored, sizeof(*list->segments))))
		return -EFAULT;
	return tm_reply(call);
}

/* Maps, reserves a handle and fills in the reply. */
static int prepare_mapping(struct tm_device *device, struct tm_mapping *mapping,
			   struct tm_ioc_map *arg, struct segment_list *list)
{
	struct tm_binding *binding = device->binding;
	int err;

	lockdep_assert_held_write(&binding->lock);
	if (binding->revoked)
		return -ENODEV;
	err = tm_mapping_map(mapping, binding->dev, device->limits, arg->alignment);
	if (err)
		return err;
	list_add_tail(&mapping->node, &binding->mappings);
	err = list_segments(mapping, arg->segment_count, list);
	if (err)
		return err;
	arg->segment_count = list->total;
	arg->properties = (mapping->dma.needs_sync ? TM_MAPPING_NEEDS_SYNC : 0) |
			  (mapping->dma.bounced ? TM_MAPPING_BOUNCED : 0);
	err = xa_alloc_cyclic(&device->mappings, &arg->handle, NULL, xa_limit_31b,
			      &device->next_handle, GFP_KERNEL_ACCOUNT);
	return min(err, 0);
}

static int device_map(struct tm_call *call)
{
	struct tm_device *device = call->object;
	struct rw_semaphore *lock = &device->binding->lock;
	struct tm_ioc_map *arg = &call->arg.map;
	struct segment_list list = {};
	struct tm_mapping *mapping;
	int err;

	if (arg->flags & ~TM_MAP_READ_ONLY)
		return -EOPNOTSUPP;
	if (tm_check_alignment(arg->alignment))
		return -EINVAL;
	mapping = tm_mapping_create(device->owner, arg);
	if (IS_ERR(mapping))
		return PTR_ERR(mapping);

	down_write(lock);
	err = prepare_mapping(device, mapping, arg, &list);
	if (!err) {
		up_write(lock);
		err = reply_segments(call, &list, arg->segments);
		down_write(lock);
		if (err)
			xa_release(&device->mappings, arg->handle);
		else
			xa_store(&device->mappings, arg->handle, mapping, GFP_KERNEL);
	}
	if (err)
		tm_mapping_destroy(mapping);
	up_write(lock);
	kvfree(list.segments);
	return err;
}

static struct tm_mapping *find_mapped(struct tm_device *device, u32 handle)
{
	lockdep_assert_held(&device->binding->lock);
	if (device->binding->revoked)
		return ERR_PTR(-ENODEV);
	return xa_load(&device->mappings, handle) ?: ERR_PTR(-ENOENT);
}

static int device_segments(struct tm_call *call)
{
	struct tm_ioc_segments *arg = &call->arg.segments;
	struct tm_device *device = call->object;
	struct segment_list list = {};
	struct tm_mapping *mapping;
	int err;

	if (arg->reserved)
		return -EINVAL;
	down_read(&device->binding->lock);
	mapping = find_mapped(device, arg->handle);
	err = PTR_ERR_OR_ZERO(mapping) ?: list_segments(mapping, arg->segment_count, &list);
	up_read(&device->binding->lock);
	if (err)
		return err;
	arg->segment_count = list.total;
	err = reply_segments(call, &list, arg->segments);
	kvfree(list.segments);
	return err;
}

static int device_unmap(struct tm_call *call)
{
	struct tm_device *device = call->object;
	u32 handle = call->arg.unmap.handle;
	int err = -ENOENT;

	down_write(&device->binding->lock);
	/* Erasing a handle that is only reserved would take it from under its maker. */
	if (xa_load(&device->mappings, handle)) {
		tm_mapping_destroy(xa_erase(&device->mappings, handle));
		err = 0;
	}
	up_write(&device->binding->lock);
	return err;
}

static int check_sync(struct tm_device *device, const struct tm_ioc_sync_range *range)
{
	const struct tm_mapping *mapping = find_mapped(device, range->target);

	if (IS_ERR(mapping))
		return PTR_ERR(mapping);
	if (range->flags & TM_SYNC_WRITE && mapping->read_only)
		return -EACCES;
	return tm_check_range(range->offset, range->size, mapping->size);
}

static void do_sync(struct tm_device *device, const struct tm_ioc_sync_range *range)
{
	struct tm_mapping *mapping = xa_load(&device->mappings, range->target);

	/* Before a write too: the device may write less than the range, and lines may be dirty. */
	if (!(range->flags & TM_SYNC_END))
		tm_dma_sync_for_device(&mapping->dma, range->offset, range->size);
	else if (range->flags & TM_SYNC_WRITE)
		tm_dma_sync_for_cpu(&mapping->dma, range->offset, range->size);
}

static int device_sync(struct tm_call *call)
{
	struct tm_ioc_sync_range *ranges = tm_copy_sync_ranges(call);
	struct tm_device *device = call->object;
	u32 count = call->arg.sync.count;
	int err = 0;

	if (IS_ERR(ranges))
		return PTR_ERR(ranges);
	down_read(&device->binding->lock);
	for (u32 i = 0; !err && i < count; i++)
		err = check_sync(device, &ranges[i]);
	for (u32 i = 0; !err && i < count; i++) {
		do_sync(device, &ranges[i]);
		if (fatal_signal_pending(current))
			err = -EINTR;
	}
	up_read(&device->binding->lock);
	tm_free_sync_ranges(call, ranges);
	return err;
}

static int describe_device(struct tm_binding *binding, u32 *address_bits, u32 *properties)
{
	int err = -ENODEV;

	down_read(&binding->lock);
	if (!binding->revoked) {
		*address_bits = fls64(dma_get_mask(binding->dev));
		*properties = (dev_is_dma_coherent(binding->dev) ? TM_DEVICE_IS_COHERENT : 0) |
			      (tm_dma_domain(binding->dev) ? TM_DEVICE_IS_TRANSLATED : 0);
		err = 0;
	}
	up_read(&binding->lock);
	return err;
}

static int device_info(struct tm_call *call)
{
	struct tm_ioc_device_info *info = &call->arg.device_info;
	struct tm_device *device = call->object;

	info->flags = device->limits;
	return describe_device(device->binding, &info->address_bits, &info->properties) ?:
		       tm_reply(call);
}

static const struct tm_command device_commands[] = {
	TM_COMMAND(TM_IOC_DEVICE_SYNC, device_sync, tm_ioc_sync, ranges),
	TM_COMMAND(TM_IOC_MAP, device_map, tm_ioc_map, properties),
	TM_COMMAND(TM_IOC_SEGMENTS, device_segments, tm_ioc_segments, reserved),
	TM_COMMAND(TM_IOC_UNMAP, device_unmap, tm_ioc_unmap, handle),
	TM_COMMAND(TM_IOC_DEVICE_INFO, device_info, tm_ioc_device_info, properties),
	{}
};

static long device_ioctl(struct file *file, unsigned int number, unsigned long user)
{
	return tm_dispatch(device_commands, file, number, user);
}

static void destroy_device(struct tm_device *device)
{
	struct tm_mapping *mapping;
	unsigned long handle;

	down_write(&device->binding->lock);
	xa_for_each(&device->mappings, handle, mapping) {
		tm_binding_abandon(device->binding, mapping);
		cond_resched();
	}
	up_write(&device->binding->lock);
	xa_destroy(&device->mappings);
	tm_binding_close(device->binding);
	tm_uncharge(device->owner, TM_DEVICES, 1);
	tm_owner_put(device->owner);
	kfree(device);
}

static int device_release(struct inode *inode, struct file *file)
{
	destroy_device(file->private_data);
	return 0;
}

static void device_show_fdinfo(struct seq_file *out, struct file *file)
{
	const struct tm_device *device = file->private_data;

	tm_owner_show_fdinfo(device->owner, out);
	seq_printf(out, "tm-device:\t%s\n", dev_name(device->binding->dev));
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = device_release,
	.show_fdinfo = device_show_fdinfo,
};

static struct tm_device *create_device(struct tm_owner *owner,
				       const struct tm_ioc_device_open *request)
{
	int err = tm_charge(owner, TM_DEVICES, 1);
	struct tm_device *device;

	if (err)
		return ERR_PTR(err);
	device = kzalloc(sizeof(*device), GFP_KERNEL_ACCOUNT);
	if (device)
		device->binding = tm_binding_open(request->name, request->address_bits);
	err = device ? PTR_ERR_OR_ZERO(device->binding) : -ENOMEM;
	if (err) {
		kfree(device);
		tm_uncharge(owner, TM_DEVICES, 1);
		return ERR_PTR(err);
	}
	device->owner = tm_owner_get(owner);
	device->limits = request->flags;
	xa_init_flags(&device->mappings, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	return device;
}

int tm_device_open(struct tm_call *call)
{
	struct tm_ioc_device_open *arg = &call->arg.device_open;
	struct tm_device *device;
	struct file *file;
	int err;

	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	if (arg->flags & ~(TM_DEVICE_ONE_SEGMENT | TM_DEVICE_NEVER_BOUNCE))
		return -EOPNOTSUPP;
	if (arg->reserved || tm_check_name(arg->name) || tm_check_address_bits(arg->address_bits))
		return -EINVAL;
	device = create_device(call->object, arg);
	if (IS_ERR(device))
		return PTR_ERR(device);
	err = describe_device(device->binding, &arg->address_bits, &arg->properties);
	file = err ? ERR_PTR(err) :
		     anon_inode_getfile("[tm-device]", &device_operations, device, O_RDWR);
	if (IS_ERR(file)) {
		destroy_device(device);
		return PTR_ERR(file);
	}
	return tm_reply_file(call, &arg->fd, file);
}
