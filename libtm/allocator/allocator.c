// SPDX-License-Identifier: MIT
/* An allocator as a whole: its options, its life and its figures. */
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "libtm/allocator/cache.h"
#include "libtm/allocator/watch.h"
#include "libtm/base/sized.h"

#define ALL_MEMORY_FLAGS (TM_MEMORY_SHAREABLE | TM_MEMORY_CONTIGUOUS | TM_MEMORY_WRITE_COMBINED)
#define LEAST_DEFAULT_CACHE ((uint64_t)128 << 20)
#define RESERVE_OF_32_BIT_PROGRAMS ((uint64_t)512 << 20)
#define KEPT_BYTES offsetof(struct tm_allocator, fast_granules)
#define WIPED_BYTES (sizeof(struct tm_allocator) - KEPT_BYTES)

/* The struct lies in a mapping of its own, placed so that the part to be wiped starts a page. */
static size_t bytes_before_wiped(void)
{
	return align_up(KEPT_BYTES, tmi_page_size());
}

int tmi_allocator_new(struct tm_allocator **out)
{
	const size_t lead = bytes_before_wiped();
	struct tm_allocator *allocator;
	uint32_t generation;
	char *mapping;
	int err = tmi_generation(&generation);

	if (err)
		return err;
	mapping = mmap(NULL, lead + WIPED_BYTES, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping == MAP_FAILED)
		return tmi_fail_nomem();
	if (madvise(mapping + lead, WIPED_BYTES, MADV_WIPEONFORK)) {
		munmap(mapping, lead + WIPED_BYTES);
		return tmi_fail_nomem();
	}
	allocator = container_of(mapping + lead, struct tm_allocator, fast_granules);
	tmi_watch_roots(allocator, true);
	allocator->generation = generation;
	allocator->alignment_mask = TM_MIN_ALIGNMENT - 1;
	allocator->limit = PTRDIFF_MAX / 2;
	TAILQ_INIT(&allocator->spare);
	TAILQ_INIT(&allocator->set_aside);
	tmi_caches_init(allocator);
	tmi_retention_init(&allocator->retention);
	*out = allocator;
	return 0;
}

static void delete_allocator(struct tm_allocator *allocator)
{
	tmi_shared_destroy_all(allocator);
	tmi_watch(allocator, TMI_WATCH_UNMAPPED, allocator->base, allocator->highest_end);
	tmi_heap_destroy(&allocator->heap);
	tmi_custom_destroy(allocator->custom);
	if (allocator->base)
		tmi_arena_destroy(&allocator->arena);
	tmi_watch_roots(allocator, false);
	munmap((char *)&allocator->fast_granules - bytes_before_wiped(),
	       bytes_before_wiped() + WIPED_BYTES);
}

static int check_opts(const struct tm_allocator_opts *opts)
{
	if (opts->flags & ~(uint32_t)ALL_MEMORY_FLAGS)
		return tmi_fail(EINVAL, "unknown memory flags in %#x", opts->flags);
	if (opts->alignment & (opts->alignment - 1) || opts->alignment > TM_MAX_ALIGNMENT)
		return tmi_fail(EINVAL, "alignment %" PRIu64 " is not a power of two up to 2 MiB",
				opts->alignment);
	if (opts->reserve > MIN(TMI_LARGEST_ARENA, PTRDIFF_MAX / 2))
		return tmi_fail(ENOMEM, "no address space for a reserve of %" PRIu64 " bytes",
				opts->reserve);
	if (tmi_arena_opts_are_fixed(opts) && !opts->reserve)
		return tmi_fail(EINVAL, "contiguous, write-combined and region memory is one pool: "
					"give its size as `reserve`");
	if (tmi_arena_opts_are_fixed(opts) && opts->limit && opts->limit < opts->reserve)
		return tmi_fail(EINVAL,
				"the pool's `reserve` is committed at once, but is above `limit`");
	return 0;
}

static uint64_t default_reserve(uint64_t ram)
{
	uint64_t reserve = RESERVE_OF_32_BIT_PROGRAMS;
	struct rlimit space;

	if (sizeof(void *) == 8)
		reserve = MIN(MAX(2 * ram, reserve), TMI_LARGEST_ARENA);
	/* Under `ulimit -v`, the program and its other allocators need room too. */
	return getrlimit(RLIMIT_AS, &space) ? reserve : MIN(reserve, space.rlim_cur / 4);
}

static void fill_in_defaults(struct tm_allocator_opts *opts)
{
	struct sysinfo system = { 0 };
	uint64_t ram;

	sysinfo(&system);
	ram = (uint64_t)system.totalram * system.mem_unit;
	opts->alignment = MAX(opts->alignment, TM_MIN_ALIGNMENT);
	if (!opts->cache_limit)
		opts->cache_limit = MAX(ram / 8, LEAST_DEFAULT_CACHE);
	if (!opts->reserve)
		opts->reserve = default_reserve(ram);
	opts->reserve = align_up(opts->reserve, tmi_page_size());
	opts->limit = opts->limit ? MIN(opts->limit, opts->reserve) : opts->reserve;
	/* A fixed pool has nothing to give back. */
	if (tmi_arena_opts_are_fixed(opts)) {
		opts->limit = opts->reserve;
		opts->cache_limit = SIZE_MAX;
	}
}

static int set_up(struct tm_allocator *allocator, const struct tm_allocator_opts *opts)
{
	int err = tmi_arena_init(&allocator->arena, opts);

	if (err)
		return err;
	allocator->base = allocator->arena.base;
	if (opts->flags & TM_MEMORY_SHAREABLE) {
		err = tmi_arena_check_exports(&allocator->arena);
		allocator->block_flags = TM_BLOCK_SHAREABLE;
	}
	if (!err)
		err = tmi_heap_init(&allocator->heap, &allocator->arena);
	if (err)
		return err;
	allocator->words = allocator->heap.words;
	allocator->alignment_mask = (size_t)opts->alignment - 1;
	allocator->limit = (size_t)opts->limit;
	allocator->cache_limit = (size_t)MIN(opts->cache_limit, SIZE_MAX);
	allocator->peak_committed = allocator->highest_end = allocator->heap.committed;
	allocator->watched = tmi_watcher_present();
	tmi_watch(allocator, TMI_WATCH_RESERVED, allocator->base, allocator->arena.size);
	tmi_watch(allocator, TMI_WATCH_HIDDEN, allocator->base, allocator->highest_end);
	if (!allocator->watched && !allocator->block_flags && !tmi_maps_each_block(allocator)) {
		allocator->fast_size_limit = MIN(TMI_LARGEST_CLASS_SIZE, allocator->limit);
		tmi_update_fast_granules(allocator);
	}
	return 0;
}

int tm_allocator_create(const struct tm_allocator_opts *user_opts, struct tm_allocator **out)
{
	struct tm_allocator *allocator;
	struct tm_allocator_opts opts;
	int err = tmi_sized_read(&opts, user_opts);

	if (!err)
		err = out ? check_opts(&opts) : tmi_fail(EINVAL, "`out` is NULL");
	if (!err)
		err = tmi_allocator_new(&allocator);
	if (err)
		return err;
	/* A reserve that was sized for its blocks must hold them under a watcher too. */
	if (!opts.reserve && tmi_watcher_present())
		allocator->redzone = TM_MIN_ALIGNMENT;
	fill_in_defaults(&opts);
	err = set_up(allocator, &opts);
	if (err) {
		delete_allocator(allocator);
		return err;
	}
	tmi_registry_add(allocator);
	*out = allocator;
	return 0;
}

struct tm_allocator *_Atomic tmi_default_allocator;

int tm_allocator_default(struct tm_allocator **out)
{
	struct tm_allocator *known = tmi_default_allocator, *made;
	int err;

	if (!known || tmi_is_inherited(known->generation)) {
		err = tm_allocator_create(NULL, &made);
		if (err)
			return err;
		if (atomic_compare_exchange_strong(&tmi_default_allocator, &known, made))
			known = made;
		else
			tm_allocator_destroy(made);
	}
	*out = known;
	return 0;
}

void tmi_allocator_unlock_closing(struct tm_allocator *allocator)
{
	const bool unused = !allocator->live && !allocator->users &&
			    LIST_EMPTY(&allocator->cache_list);

	if (!unused && !allocator->custom) {
		tmi_shared_drop_spares(allocator);
		tmi_heap_shrink_if_worthwhile(&allocator->heap, 0);
	}
	tmi_unlock(&allocator->lock);
	if (unused) {
		tmi_registry_remove(allocator);
		delete_allocator(allocator);
	}
}

void tm_allocator_destroy(struct tm_allocator *allocator)
{
	if (!allocator || allocator == tmi_default_allocator)
		return;
	if (tmi_is_inherited(allocator->generation)) {
		/* The struct stays, as inherited tensors may still look at it. */
		if (allocator->base)
			tmi_arena_destroy(&allocator->arena);
		allocator->base = NULL;
		return;
	}
	tmi_lock(&allocator->lock);
	allocator->closing = true;
	if (!tmi_caches_pause(allocator))
		while (!LIST_EMPTY(&allocator->cache_list))
			tmi_cache_destroy(allocator, LIST_FIRST(&allocator->cache_list));
	tmi_allocator_unlock(allocator);
}

int tm_allocator_trim(struct tm_allocator *allocator)
{
	const int err = tmi_allocator_check_own(allocator);

	if (err || allocator->custom)
		return err;
	tmi_lock(&allocator->lock);
	tmi_pool_release(allocator, 0);
	allocator->retention.peak_since_release = (size_t)MAX(allocator->live, 0);
	allocator->retention.recent_peak = allocator->retention.peak_since_release;
	tmi_unlock(&allocator->lock);
	return 0;
}

int tm_allocator_stats(struct tm_allocator *allocator, struct tm_allocator_stats *user_stats)
{
	struct tm_allocator_stats stats = { 0 };
	int err = tmi_allocator_check_own(allocator);

	if (err)
		return err;
	tmi_lock(&allocator->lock);
	err = tmi_caches_pause(allocator);
	if (!err) {
		tmi_caches_resume(allocator);
		stats.live = (uint64_t)allocator->live;
		stats.set_aside = allocator->set_aside_bytes;
		stats.committed = allocator->custom ? stats.live : allocator->heap.committed;
		stats.cached = stats.committed - stats.live - stats.set_aside;
		stats.peak_committed = allocator->custom ? allocator->peak :
							   allocator->peak_committed;
		stats.peak = MIN(allocator->peak, stats.peak_committed);
	}
	tmi_unlock(&allocator->lock);
	return err ? err : tmi_sized_write(user_stats, &stats);
}

int tm_allocator_info(const struct tm_allocator *allocator, struct tm_allocator_info *user_info)
{
	struct tm_allocator_info info;
	const int err = tmi_allocator_check_own(allocator);

	if (err)
		return err;
	info = (struct tm_allocator_info){
		.backend = allocator->custom ? TM_BACKEND_CUSTOM : allocator->arena.backend->id,
		.capabilities = allocator->arena.capabilities,
		.flags = allocator->arena.flags,
		.alignment = allocator->alignment_mask + 1,
		.address_limit = allocator->arena.address_limit,
		.reserve = allocator->arena.size,
	};
	return tmi_sized_write(user_info, &info);
}
