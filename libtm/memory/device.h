/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_MEMORY_DEVICE_H
#define LIBTM_MEMORY_DEVICE_H

#include <stdatomic.h>

#include <libtm/device.h>

struct tm_device {
	_Atomic unsigned int references;
	uint32_t generation;
	int fd;
	uint32_t address_bits; /* 64 if not known */
	_Atomic bool unbound; /* some call has found it so */
	bool translated;
	bool single_segment;
	bool never_bounces;
};

static inline struct tm_device *tmi_device_ref(struct tm_device *device)
{
	if (device)
		device->references++;
	return device;
}

/* -ENODEV, with its message. Unless it is NULL, the device then gives out no more addresses. */
int tmi_device_fail_unbound(struct tm_device *device);

#endif
