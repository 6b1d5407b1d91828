/* SPDX-License-Identifier: MIT */
/*
 * A userspace driver for QEMU's edu device, which copies between bus addresses and a buffer of its
 * own. It takes 32-bit addresses and 100 ms a transfer. Calls return 0 or a negative errno.
 */
#ifndef TMCTL_EDU_H
#define TMCTL_EDU_H

#include <stddef.h>
#include <stdint.h>

#define EDU_ADDRESS_BITS 32
/* The buffer has 4,096 bytes, but older QEMUs abort on a transfer that reaches its end. */
#define EDU_MAX_TRANSFER 4032

struct edu {
	volatile uint32_t *registers;
};

/* `name` is as in /sys/bus/pci/devices. Lets the device master the bus. */
int edu_open(struct edu *edu, const char *name);
void edu_close(struct edu *edu);

/* The device reads memory into its buffer, or writes its buffer to memory. These wait. */
int edu_read(struct edu *edu, uint64_t address, size_t size);
int edu_write(struct edu *edu, uint64_t address, size_t size);

/* edu_write() in two steps. */
int edu_start_write(struct edu *edu, uint64_t address, size_t size);
int edu_wait(struct edu *edu);

#endif
