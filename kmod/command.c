// SPDX-License-Identifier: GPL-2.0-only
#include <linux/file.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "command.h"

long tm_dispatch(const struct tm_command *commands, struct file *file, unsigned int number,
		 unsigned long user)
{
	const struct tm_command *command = commands;
	struct tm_call call;
	u32 user_size;
	int err;

	while (command->run && command->number != number)
		command++;
	if (!command->run)
		return -ENOTTY;

	call.object = file->private_data;
	call.user = (void __user *)user;
	if (get_user(user_size, (u32 __user *)call.user))
		return -EFAULT;
	if (user_size < command->min_size)
		return -EINVAL;
	if (user_size > PAGE_SIZE)
		return -E2BIG;
	err = copy_struct_from_user(&call.arg, command->size, call.user, user_size);
	if (err)
		return err;
	call.reply_size = min(user_size, command->size);
	err = command->run(&call);
	/* A restart would repeat the part of a batch that was done, behind the caller's back. */
	return err == -ERESTARTSYS ? -EINTR : err;
}

int tm_reply(const struct tm_call *call)
{
	return copy_to_user(call->user, &call->arg, call->reply_size) ? -EFAULT : 0;
}

int tm_reply_file(struct tm_call *call, s32 *fd, struct file *file)
{
	int err;

	*fd = get_unused_fd_flags(O_CLOEXEC);
	if (*fd < 0) {
		fput(file);
		return *fd;
	}
	err = tm_reply(call);
	if (err) {
		put_unused_fd(*fd);
		fput(file);
		return err;
	}
	fd_install(*fd, file);
	return 0;
}

int tm_check_range(u64 offset, u64 size, u64 limit)
{
	u64 end;

	if (check_add_overflow(offset, size, &end))
		return -EOVERFLOW;
	return size && end <= limit ? 0 : -EINVAL;
}

int tm_check_page_range(u64 offset, u64 size, u64 limit)
{
	return tm_check_range(offset, size, limit) ?: offset_in_page(offset | size) ? -EINVAL : 0;
}

int tm_check_name(const char name[TM_IOC_NAME_SIZE])
{
	return memchr(name, 0, TM_IOC_NAME_SIZE) ? 0 : -EINVAL;
}

int tm_check_address_bits(u32 bits)
{
	return !bits || (bits >= 24 && bits <= 64) ? 0 : -EINVAL;
}

int tm_check_alignment(u64 alignment)
{
	return alignment & (alignment - 1) ? -EINVAL : 0;
}

static int check_sync_flags(u32 flags)
{
	if (flags & ~(TM_SYNC_READ | TM_SYNC_WRITE | TM_SYNC_END | TM_SYNC_NO_WAIT))
		return -EOPNOTSUPP;
	return flags & (TM_SYNC_READ | TM_SYNC_WRITE) ? 0 : -EINVAL;
}

struct tm_ioc_sync_range *tm_copy_sync_ranges(struct tm_call *call)
{
	const struct tm_ioc_sync *sync = &call->arg.sync;
	const void __user *user = u64_to_user_ptr(sync->ranges);
	struct tm_ioc_sync_range *ranges = &call->only_range;

	if (!sync->count)
		return ERR_PTR(-EINVAL);
	if (sync->count > TM_IOC_SYNC_MAX)
		return ERR_PTR(-E2BIG);
	if (sync->count > 1)
		ranges = memdup_user(user, sync->count * sizeof(*ranges));
	else if (copy_from_user(ranges, user, sizeof(*ranges)))
		return ERR_PTR(-EFAULT);
	if (IS_ERR(ranges))
		return ranges;
	for (u32 i = 0; i < sync->count; i++) {
		int err = check_sync_flags(ranges[i].flags);

		if (err) {
			tm_free_sync_ranges(call, ranges);
			return ERR_PTR(err);
		}
	}
	return ranges;
}

void tm_free_sync_ranges(const struct tm_call *call, struct tm_ioc_sync_range *ranges)
{
	if (ranges != &call->only_range)
		kfree(ranges);
}
