/* SPDX-License-Identifier: MIT */
/*
 * Memory that more than one party may use: who owns which bytes now, and how the kernel knows
 * them. A block or tensor gets a buffer only when it first needs one. Every call is thread-safe,
 * and offsets are from the buffer's first byte.
 */
#ifndef LIBTM_MEMORY_BUFFER_H
#define LIBTM_MEMORY_BUFFER_H

#include <sys/queue.h>

#include "libtm/base/deadline.h"
#include "libtm/base/lock.h"
#include "libtm/memory/arena.h"
#include "libtm/memory/claim_set.h"
#include "libtm/memory/dmabuf.h"
#include "uapi/tm.h"

extern const char tmi_cpu_party;
#define TMI_CPU ((const void *)&tmi_cpu_party)

enum tmi_occupancy {
	/* It has claims or quiet maps, or one has met the reservation. Set under the mutex. */
	TMI_CLAIMED = 1 << 0,
	TMI_RESERVED = 1 << 1,
};

/*
 * The CPU's maps never conflict with each other, and need no sync until the buffer is exported. So
 * they are only listed, and become claims when anyone asks for a claim or an export.
 */
struct tmi_quiet_map {
	LIST_ENTRY(tmi_quiet_map) link;
	const void *holder;
	size_t offset, size;
	enum tm_access access;
	unsigned int count; /* 0 unless it is listed */
};

struct tmi_buffer {
	_Atomic unsigned int references;
	uint32_t generation;
	char *data;
	size_t size;
	/* A block of an arena, with `share` as its place there; or a dma-buf, in `share.fd`. */
	struct tmi_arena *arena;
	struct tmi_share share;
	bool shareable;
	bool imported;
	bool read_only;
	bool of_module; /* the module is its exporter, and syncs it by range */
	_Atomic bool exported; /* or imported: kernel drivers and other processes can see it */
	_Atomic bool labelled; /* its export carries a blob */
	_Atomic bool prepared; /* the CPU has it outside any map, so nothing handed it back */
	_Atomic unsigned int exports; /* how many fds it has given out */
	_Atomic uint64_t inode; /* of its dma-buf; 0 until that is asked for */
	_Atomic uint32_t occupancy; /* enum tmi_occupancy */
	int sync_fd; /* takes TM_IOC_CPU_SYNC for it, or -1 */

	pthread_mutex_t mutex; /* for the rest, and for share.fd */
	pthread_cond_t claims_changed;
	struct tmi_claim_set claims;
	LIST_HEAD(, tmi_quiet_map) quiet_maps;
	size_t writing_devices; /* how many of them are a device's, to write */
	struct tmi_mapping *ahead; /* a reference, for the device that the arena is bound to */
	struct tmi_mapping **mappings; /* one for each device */
	size_t mapping_count;
	/* These matter only where the exporter syncs the whole buffer at once. */
	bool bounced; /* for one of those devices */
	bool fetched; /* ever */
	bool open_for_writing; /* a claim that needs no fetch may be writing to it */
	bool device_wrote; /* since the last fetch */
};

/* Each gives one reference. `arena` is NULL for memory that the kernel cannot share. */
int tmi_buffer_create(struct tmi_arena *arena, void *data, size_t size, bool shareable,
		      struct tmi_buffer **out);
int tmi_buffer_import(int fd, const struct tmi_dmabuf_info *info, size_t alignment,
		      struct tmi_buffer **out);

static inline struct tmi_buffer *tmi_buffer_ref(struct tmi_buffer *buffer)
{
	buffer->references++;
	return buffer;
}

void tmi_buffer_unref(struct tmi_buffer *buffer);

/* A new fd, or a negative errno. The blob is dropped where the backend cannot carry one. */
int tmi_buffer_export(struct tmi_buffer *buffer, enum tm_access access, struct tmi_blob blob);

/* For a new block of a bound arena: makes sure that tmi_buffer_mapping() needs no system call. */
int tmi_buffer_map_ahead(struct tmi_buffer *buffer, size_t alignment);

/* The buffer's mapping for a device, made on first use. It lasts until the buffer is reclaimed. */
int tmi_buffer_mapping(struct tmi_buffer *buffer, struct tm_device *device, size_t alignment,
		       const struct tmi_mapping **out);

/* Whether two buffers are one dma-buf at different addresses. */
bool tmi_buffers_are_aliases(struct tmi_buffer *a, struct tmi_buffer *b);

/* Whether an export may still be held by anyone. Only the module can tell that it is not. */
bool tmi_buffer_is_held_outside(struct tmi_buffer *buffer);

/* For the holder of one reference: if nobody else can reach the memory, makes it as if new. */
bool tmi_buffer_reclaim(struct tmi_buffer *buffer);

/* After that, for a block of an arena: makes it ordinary memory again. */
bool tmi_buffer_rejoin(struct tmi_buffer *buffer);

/* claim.c */

/* Waits until no claim conflicts, and then records this one. Caches are the caller's job. */
int tmi_buffer_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline);

/* Turns the quiet maps into claims. Under the mutex. */
int tmi_buffer_claim_quiet_maps(struct tmi_buffer *buffer);

/*
 * Fills in one repeat of the claim of this name, and marks it as ending so that no other thread
 * ends it too. False if there is none left.
 */
bool tmi_buffer_find_ending(struct tmi_buffer *buffer, struct tmi_claim *claim);

/* Takes `count` and `ending` from the claim of this name. */
void tmi_buffer_unclaim(struct tmi_buffer *buffer, const struct tmi_claim *claim);

/* Under the mutex. False if it is reserved; from here on it cannot be newly so. */
static inline bool tmi_buffer_occupy(struct tmi_buffer *buffer)
{
	return buffer->occupancy == TMI_CLAIMED ||
	       tmi_change_word(&buffer->occupancy, 0, TMI_CLAIMED) ||
	       !(atomic_fetch_or(&buffer->occupancy, TMI_CLAIMED) & TMI_RESERVED);
}

static inline void tmi_buffer_vacate_if_unused(struct tmi_buffer *buffer)
{
	if (!buffer->claims.root && LIST_EMPTY(&buffer->quiet_maps) &&
	    buffer->occupancy == TMI_CLAIMED)
		atomic_store_explicit(&buffer->occupancy, 0, memory_order_release);
}

/* Takes all of a buffer that has no claim, and keeps claims waiting. False if it is in use. */
static inline bool tmi_buffer_reserve(struct tmi_buffer *buffer)
{
	return tmi_change_word(&buffer->occupancy, 0, TMI_RESERVED);
}

void tmi_buffer_unreserve_contended(struct tmi_buffer *buffer);

static inline void tmi_buffer_unreserve(struct tmi_buffer *buffer)
{
	if (unlikely(!tmi_change_word(&buffer->occupancy, TMI_RESERVED, 0)))
		tmi_buffer_unreserve_contended(buffer);
}

/* Whether a device has a claim to write, beside one repeat of this claim. Under the mutex. */
bool tmi_buffer_other_device_writes(const struct tmi_buffer *buffer, const struct tmi_claim *claim);

/* sync.c */

/* Waits for fences and fetches what kernel drivers wrote; and hands the range back to them. */
int tmi_buffer_fetch(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline);
int tmi_buffer_hand_back(struct tmi_buffer *buffer, const struct tmi_claim *claim);

/* Whether those two are a TM_IOC_CPU_SYNC on `sync_fd`, which a caller may batch; and its range. */
static inline bool tmi_buffer_syncs_by_range(const struct tmi_buffer *buffer)
{
	return buffer->exported && buffer->of_module;
}

struct tm_ioc_sync_range tmi_buffer_sync_range(const struct tmi_buffer *buffer,
					       const struct tmi_claim *claim, uint32_t flags);

/* The fetch for a claim that has just been granted, which is dropped if that fails. */
int tmi_buffer_begin(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline);

/* Hands the range back to kernel drivers and drops the claim, even if the sync fails. */
int tmi_buffer_end(struct tmi_buffer *buffer, const struct tmi_claim *claim);

/* Like a beginning for the CPU, with no claim left behind and no end to come. */
int tmi_buffer_prepare(struct tmi_buffer *buffer, size_t offset, size_t size,
		       struct tmi_deadline *deadline);

/* Stands in for that end, before a kernel driver is given the buffer. */
int tmi_buffer_hand_over(struct tmi_buffer *buffer);

/* TM_SYNC_* for an access. */
uint32_t tmi_sync_flags(enum tm_access access, bool end);

#endif
