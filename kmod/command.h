/* SPDX-License-Identifier: GPL-2.0-only */
/* How an ioctl reaches its handler, and the checks that handlers share. */
#ifndef TM_COMMAND_H
#define TM_COMMAND_H

#include <linux/fs.h>

#include "../uapi/tm.h"

struct tm_call {
	void *object; /* the file's private data */
	void __user *user;
	u32 reply_size;
	union {
		struct tm_ioc_info info;
		struct tm_ioc_usage usage;
		struct tm_ioc_region region;
		struct tm_ioc_arena_create arena_create;
		struct tm_ioc_buf_info buf_info;
		struct tm_ioc_sync sync;
		struct tm_ioc_device_open device_open;
		struct tm_ioc_quarantine_release quarantine_release;
		struct tm_ioc_commit commit;
		struct tm_ioc_range range;
		struct tm_ioc_export export;
		struct tm_ioc_map map;
		struct tm_ioc_segments segments;
		struct tm_ioc_unmap unmap;
		struct tm_ioc_device_info device_info;
	} arg;
	struct tm_ioc_sync_range only_range; /* spares most syncs an allocation */
};

struct tm_command {
	unsigned int number;
	u32 size;
	u32 min_size;
	int (*run)(struct tm_call *call);
};

/* `last` is the last field that the struct had when the command first appeared. */
#define TM_COMMAND(number, run, type, last)                                      \
	{                                                                        \
		number, sizeof(struct type), offsetofend(struct type, last), run \
	}

/* `commands` ends with an empty entry. */
long tm_dispatch(const struct tm_command *commands, struct file *file, unsigned int number,
		 unsigned long user);

/* Copies the argument back. A handler publishes what it has built only after this. */
int tm_reply(const struct tm_call *call);

/* Replies with a new fd in *fd, and installs the file there. Consumes the file either way. */
int tm_reply_file(struct tm_call *call, s32 *fd, struct file *file);

int tm_check_range(u64 offset, u64 size, u64 limit);
int tm_check_page_range(u64 offset, u64 size, u64 limit);
int tm_check_name(const char name[TM_IOC_NAME_SIZE]);
int tm_check_address_bits(u32 bits);
int tm_check_alignment(u64 alignment);

/* Returns the ranges of a sync, with their flags checked; or an ERR_PTR. */
struct tm_ioc_sync_range *tm_copy_sync_ranges(struct tm_call *call);
void tm_free_sync_ranges(const struct tm_call *call, struct tm_ioc_sync_range *ranges);

#endif
