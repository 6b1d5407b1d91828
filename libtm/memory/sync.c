// SPDX-License-Identifier: MIT
/* Fences and caches, between this process and the kernel drivers that have a buffer. */
#include "libtm/base/error.h"
#include "libtm/memory/buffer.h"
#include "libtm/memory/node.h"
#include "uapi/tm.h"

uint32_t tmi_sync_flags(enum tm_access access, bool end)
{
	return (access & TM_READ ? TM_SYNC_READ : 0) | (access & TM_WRITE ? TM_SYNC_WRITE : 0) |
	       (end ? TM_SYNC_END : 0);
}

struct tm_ioc_sync_range tmi_buffer_sync_range(const struct tmi_buffer *buffer,
					       const struct tmi_claim *claim, uint32_t flags)
{
	return (struct tm_ioc_sync_range){
		.target = buffer->imported ? (uint32_t)buffer->share.fd : 0,
		.flags = flags,
		.offset = buffer->share.offset + claim->offset,
		.size = claim->size,
	};
}

static int sync_range(const struct tmi_buffer *buffer, const struct tmi_claim *claim,
		      uint32_t flags)
{
	const struct tm_ioc_sync_range range = tmi_buffer_sync_range(buffer, claim, flags);
	struct tm_ioc_sync sync = {
		.struct_size = sizeof(sync),
		.count = 1,
		.ranges = (uintptr_t)&range,
	};
	const int err = tmi_ioctl(buffer->sync_fd, TM_IOC_CPU_SYNC, &sync);

	return err ? tmi_fail(-err, "cannot sync %zu bytes: %m", claim->size) : 0;
}

/* The module's own exports keep no fd here, so one is borrowed for the wait. */
static int wait_for_fences(struct tmi_buffer *buffer, enum tm_access access,
			   struct tmi_deadline *deadline)
{
	int fd, err;

	if (buffer->share.fd >= 0)
		return tmi_dmabuf_wait(buffer->share.fd, access, deadline);
	fd = tmi_buffer_export(buffer, TM_READ_WRITE, (struct tmi_blob){ 0 });
	if (fd < 0)
		return fd;
	err = tmi_dmabuf_wait(fd, access, deadline);
	close(fd);
	return err;
}

/* Either sync would copy over the bounce buffer's live bytes. The device's own end makes up for it. */
static bool bounce_is_live(const struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	return buffer->bounced && tmi_buffer_other_device_writes(buffer, claim);
}

/* udmabuf refuses an end before the first beginning, when it has nothing to sync. */
static int end_whole(const struct tmi_buffer *buffer, enum tm_access access)
{
	const int err = tmi_dmabuf_sync(buffer->share.fd, access | TM_READ, true);

	return err == -EINVAL && !buffer->fetched ? 0 : err;
}

static int check_fences(const struct tmi_buffer *buffer, enum tm_access access)
{
	return tmi_dmabuf_wait(buffer->share.fd, access, TMI_DEADLINE(TM_NO_WAIT));
}

/* The dma-buf core would sync first and wait afterwards. The module looks first, in the same call. */
static int begin_whole(const struct tmi_buffer *buffer, enum tm_access access)
{
	if (buffer->sync_fd >= 0)
		return sync_range(buffer, &(struct tmi_claim){ .size = buffer->size },
				  tmi_sync_flags(access, false) | TM_SYNC_NO_WAIT);
	return check_fences(buffer, access) ?: tmi_dmabuf_sync(buffer->share.fd, access, false);
}

/*
 * A writer's fetch serves the readers that come while it writes. And udmabuf maps for good in the
 * direction of its first sync, so that one goes both ways unless it would then wait for a reader.
 */
static int begin_widely(const struct tmi_buffer *buffer, enum tm_access access)
{
	if (access & TM_WRITE || (!buffer->fetched && !buffer->read_only)) {
		const int err = begin_whole(buffer, TM_READ_WRITE);

		if (err != -EAGAIN || access & TM_WRITE)
			return err;
	}
	return begin_whole(buffer, TM_READ);
}

/*
 * Other exporters sync the whole buffer, and a fetch throws away what the CPU has written and not
 * handed back. So while anyone may be writing it is left out or, if it is needed, handed back first.
 * -EAGAIN at a fence.
 */
static int fetch_whole(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	int err = 0;

	pthread_mutex_lock(&buffer->mutex);
	if ((buffer->open_for_writing && !buffer->device_wrote) || bounce_is_live(buffer, claim)) {
		err = check_fences(buffer, claim->access);
	} else {
		if (buffer->open_for_writing || (buffer->prepared && !buffer->read_only))
			err = check_fences(buffer, claim->access) ?: end_whole(buffer, TM_WRITE);
		if (!err)
			err = begin_widely(buffer, claim->access);
		buffer->fetched |= !err;
		buffer->device_wrote &= err != 0;
	}
	buffer->open_for_writing |= !err && claim->access & TM_WRITE;
	pthread_mutex_unlock(&buffer->mutex);
	return err;
}

static int hand_back_whole(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	int err = 0;

	pthread_mutex_lock(&buffer->mutex);
	if (!bounce_is_live(buffer, claim))
		err = end_whole(buffer, claim->access);
	else if (claim->access & TM_WRITE) /* the next fetch must hand it back first */
		buffer->open_for_writing = buffer->device_wrote = true;
	pthread_mutex_unlock(&buffer->mutex);
	return err;
}

int tmi_buffer_fetch(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline)
{
	uint32_t flags = tmi_sync_flags(claim->access, false);
	int err;

	if (!buffer->exported || !claim->size)
		return 0;
	if (deadline->timeout_ms >= 0)
		flags |= TM_SYNC_NO_WAIT;
	while ((err = buffer->of_module ? sync_range(buffer, claim, flags) :
					  fetch_whole(buffer, claim)) == -EAGAIN) {
		err = wait_for_fences(buffer, claim->access, deadline);
		if (err)
			break;
	}
	return err;
}

/* After a read too: that passes on to one importer what another has written. */
int tmi_buffer_hand_back(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	if (!buffer->exported || !claim->size)
		return 0;
	if (!buffer->of_module)
		return hand_back_whole(buffer, claim);
	return sync_range(buffer, claim, tmi_sync_flags(claim->access, true));
}

int tmi_buffer_begin(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline)
{
	const int err = tmi_buffer_fetch(buffer, claim, deadline);

	if (err)
		tmi_buffer_unclaim(buffer, claim);
	return err;
}

int tmi_buffer_end(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	const int err = tmi_buffer_hand_back(buffer, claim);

	tmi_buffer_unclaim(buffer, claim);
	return err;
}

int tmi_buffer_prepare(struct tmi_buffer *buffer, size_t offset, size_t size,
		       struct tmi_deadline *deadline)
{
	const struct tmi_claim claim = {
		.holder = &claim,
		.party = TMI_CPU,
		.offset = offset,
		.size = size,
		.access = buffer->read_only ? TM_READ : TM_READ_WRITE,
		.count = 1,
	};
	/* The claim would wait for nobody, and only a sync of the whole buffer has to be guarded. */
	const bool alone = !buffer->occupancy && buffer->of_module;
	int err = alone ? 0 : tmi_buffer_claim(buffer, &claim, deadline);

	if (err)
		return err;
	err = tmi_buffer_fetch(buffer, &claim, deadline);
	if (!err && !buffer->prepared)
		buffer->prepared = true;
	if (!alone)
		tmi_buffer_unclaim(buffer, &claim);
	return err;
}

int tmi_buffer_hand_over(struct tmi_buffer *buffer)
{
	const struct tmi_claim whole = {
		.size = buffer->size,
		.access = buffer->read_only ? TM_READ : TM_READ_WRITE,
	};

	if (!buffer->prepared || !atomic_exchange(&buffer->prepared, false))
		return 0;
	return tmi_buffer_hand_back(buffer, &whole);
}
