/* SPDX-License-Identifier: MIT */
/* A range of addresses, mapped once, and the backend that puts pages behind it. */
#ifndef LIBTM_MEMORY_ARENA_H
#define LIBTM_MEMORY_ARENA_H

#include <libtm/allocator.h>

#include "libtm/memory/mapping.h"
#include "libtm/memory/window.h"

struct tmi_arena {
	const struct tmi_backend *backend;
	char *base;
	size_t size;
	size_t alignment; /* of every block */
	size_t bus_alignment; /* the most that a block's physical address can be given */
	uint64_t address_limit;
	uint32_t flags; /* enum tm_memory_flags */
	uint32_t capabilities; /* enum tm_capabilities */
	uint32_t generation;
	bool fixed; /* committed whole, for as long as it lives */
	int fd;
	_Atomic size_t file_size; /* the memfd backend's */
	int pool_fd; /* the dma-heap backend's one buffer for a contiguous pool, or -1 */
	struct tmi_mapping_cache bound;
};

/* Whole pages of an arena that may be exported. */
struct tmi_share {
	size_t offset;
	size_t size;
	int fd; /* its dma-buf, if the backend has to hold one; else -1 */
};

struct tmi_blob {
	const void *bytes;
	size_t size;
};

/* Offsets and sizes are whole pages. Each call sets the message when it fails, unless noted. */
struct tmi_backend {
	enum tm_backend id;
	/* Sets fd and capabilities and fills the window, or refuses what it cannot deliver. */
	int (*open)(struct tmi_arena *arena, const struct tm_allocator_opts *opts);
	int (*commit)(struct tmi_arena *arena, size_t offset, size_t size); /* zeroed pages */
	int (*decommit)(struct tmi_arena *arena, size_t offset, size_t size);

	/* Optional: gives a share memory of its own, and afterwards returns it to the arena's. */
	int (*isolate)(struct tmi_arena *arena, struct tmi_share *share);
	int (*rejoin)(struct tmi_arena *arena, struct tmi_share *share);

	/* Returns a new fd. TM_READ and a blob are given only if the capabilities allow. */
	int (*export)(struct tmi_arena *arena, struct tmi_share *share, enum tm_access access,
		      struct tmi_blob blob);
	/* Makes sure that no earlier export can see the share, or returns -EBUSY with no message. */
	int (*reclaim)(struct tmi_arena *arena, struct tmi_share *share);
};

extern const struct tmi_backend tmi_backend_tm, tmi_backend_memfd, tmi_backend_dma_heap;

/*
 * Not 0 while this thread allocates for a large job, such as a model's weights. Heaps then grow by
 * whole huge pages, and up to this many threads may fetch them.
 */
extern __thread unsigned int tmi_bulk_threads __attribute__((tls_model("initial-exec")));

static inline bool tmi_arena_opts_are_fixed(const struct tm_allocator_opts *opts)
{
	return opts->flags & (TM_MEMORY_CONTIGUOUS | TM_MEMORY_WRITE_COMBINED) || opts->region;
}

/* `opts` has its alignment and reserve filled in, and the reserve is whole pages. */
int tmi_arena_init(struct tmi_arena *arena, const struct tm_allocator_opts *opts);

/* In a forked child, only closes fds. */
void tmi_arena_destroy(struct tmi_arena *arena);

/* 0 if the arena can have shareable blocks. */
int tmi_arena_check_exports(const struct tmi_arena *arena);

static inline int tmi_arena_commit(struct tmi_arena *arena, size_t offset, size_t size)
{
	return arena->backend->commit(arena, offset, size);
}

int tmi_arena_decommit(struct tmi_arena *arena, size_t offset, size_t size);

/* What to ask for to map these bytes. It tries to keep their alignment. */
struct tmi_map_request tmi_arena_map_request(const struct tmi_arena *arena,
					     const struct tm_device *device, size_t offset,
					     size_t size, size_t alignment);

/* A reference to such a mapping, for any device. */
int tmi_arena_map(struct tmi_arena *arena, struct tm_device *device,
		  const struct tmi_map_request *request, struct tmi_mapping **out);

/* If the arena is bound to a device, maps these bytes now so that tmi_arena_map() need not. */
int tmi_arena_map_ahead(struct tmi_arena *arena, size_t offset, size_t size);

/* For a backend that has no module behind it: refuses the options that need one. */
int tmi_arena_refuse_module_opts(const struct tm_allocator_opts *opts, const char *backend);

#endif
