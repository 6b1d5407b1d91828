/* SPDX-License-Identifier: GPL-2.0-only */
/* A fixture with edu, opened both as a device of /dev/tm and by its userspace driver. */
#ifndef TESTS_KMOD_ACCELERATOR_H
#define TESTS_KMOD_ACCELERATOR_H

#include <tools/tmctl/demo/edu.h>

#include "test.h"

#define TRANSFER 1024

FIXTURE(accelerator)
{
	int tm, device;
	struct edu edu;
};

FIXTURE_SETUP(accelerator)
{
	self->tm = raw_open();
	self->device = raw_open_edu(self->tm, 0, EDU_ADDRESS_BITS);
	ASSERT_LE(0, self->device);
	ASSERT_EQ(0, edu_open(&self->edu, getenv("TM_TEST_EDU")));
}

/* Unbinding ends the quarantine of whatever the test left mapped. */
FIXTURE_TEARDOWN_PARENT(accelerator)
{
	EXPECT_EQ(0, bind_edu(EDU_DRIVER));
	EXPECT_TRUE(raw_nothing_held());
}

/* Declares `name`, a mapping for the fixture's device. */
#define MAPPING(name, fd, offset, size, flags) \
	struct raw_mapping name;               \
	ASSERT_EQ(0, raw_map(self->device, fd, offset, size, flags, &name))

/* Has the device read (TM_SYNC_READ) or write TRANSFER bytes of a mapping, with their syncs. */
static inline int transfer(FIXTURE_DATA(accelerator) * self, uint32_t handle, uint32_t access,
			   uint64_t offset)
{
	uint64_t address = raw_bus_address(self->device, handle, offset);
	int err = address ? raw_device_sync(self->device, handle, access, offset, TRANSFER) :
			    -ENOENT;

	if (!err)
		err = (access == TM_SYNC_READ ? edu_read : edu_write)(&self->edu, address,
								      TRANSFER);
	return err ?: raw_device_sync(self->device, handle, access | TM_SYNC_END, offset, TRANSFER);
}

/* Has the device copy a pattern from one offset of a mapping to another, and checks it. */
static inline bool device_copies(FIXTURE_DATA(accelerator) * self, uint32_t handle, uint8_t *bytes,
				 uint64_t from, uint64_t to)
{
	static unsigned int seed;

	fill_pattern(bytes + from, TRANSFER, ++seed);
	return !transfer(self, handle, TM_SYNC_READ, from) &&
	       !transfer(self, handle, TM_SYNC_WRITE, to) &&
	       has_pattern(bytes + to, TRANSFER, seed);
}

#endif
