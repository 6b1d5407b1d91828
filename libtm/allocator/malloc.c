// SPDX-License-Identifier: MIT
/* Allocating and freeing: the fast paths, and the general ones behind them. */
#include "libtm/allocator/cache.h"
#include "libtm/allocator/watch.h"

#define NEAR_CLASSES 8
#define ALL_BLOCK_FLAGS (TM_BLOCK_SHAREABLE | TM_BLOCK_KEEP_OLD_DATA | TM_BLOCK_ZEROED)

static inline bool take_cached(struct tm_allocator *allocator, size_t size_class, size_t alignment,
			       size_t *offset)
{
	struct tmi_cache *const cache = tmi_own_cache(allocator);
	const bool hit = likely(tmi_cache_enter(cache)) && likely(--cache->ticks >= 0) &&
			 tmi_cache_pop(allocator, cache, size_class, alignment, offset);

	tmi_cache_leave(cache);
	return hit;
}

static inline void count_malloc(struct tm_allocator *allocator, size_t size)
{
	allocator->live += (ptrdiff_t)size;
	tmi_note_peak(allocator, allocator->live);
}

static inline void review_if_due(struct tm_allocator *allocator)
{
	if (unlikely(++allocator->retention.now >= allocator->retention.next_review))
		tmi_retention_review(allocator);
}

/* When memory is short, a block that does not fit at its class's size may fit at its own. */
static int take_unrounded(struct tm_allocator *allocator, struct tmi_block_request *request,
			  size_t size, size_t *offset)
{
	request->size = align_up(size, TMI_UNIT);
	request->size_class = TMI_TAG_NO_CLASS;
	request->zeroed = (struct tmi_range){ 0 };
	return tmi_pool_take(allocator, NULL, request, offset);
}

static int take_locked(struct tm_allocator *allocator, struct tmi_block_request *request,
		       size_t size, size_t *offset)
{
	struct tmi_cache *const own = tmi_cache_lock(allocator);
	struct tmi_cache *const cache = request->size_class != TMI_TAG_NO_CLASS ? own : NULL;
	int err = 0;

	if (own)
		tmi_cache_collect(allocator, own);
	if (cache &&
	    tmi_cache_pop(allocator, cache, request->size_class, request->alignment, offset)) {
		tmi_cache_settle(allocator, cache);
		goto out;
	}
	err = tmi_pool_take(allocator, own, request, offset);
	if (unlikely(err) && request->size_class != TMI_TAG_NO_CLASS)
		err = take_unrounded(allocator, request, size, offset);
	if (unlikely(err))
		goto out;
	tmi_set_tag(allocator, *offset, request->size_class);
	count_malloc(allocator, request->size);
	if (cache && request->size_class != TMI_TAG_NO_CLASS) {
		cache->owed += (int64_t)request->size;
		if (request->size_class <= TMI_LARGEST_SLAB_CLASS)
			tmi_cache_refill(allocator, cache, request->size_class);
	}
out:
	if (!err)
		review_if_due(allocator);
	tmi_unlock(&allocator->lock);
	return err;
}

static void round_to_class(const struct tm_allocator *allocator, struct tmi_block_request *request,
			   size_t size)
{
	/* Up to a unit, a class that is a multiple of the alignment has only aligned blocks. */
	const size_t last = (size - 1) | allocator->alignment_mask |
			    (MIN(request->alignment, TMI_UNIT) - 1);

	if (last >= TMI_LARGEST_CLASS_SIZE) {
		request->size_class = TMI_TAG_NO_CLASS;
		request->size = align_up(last + 1, TMI_UNIT);
	} else {
		request->size_class = tmi_class_of_last(last);
		request->size = tmi_class_size(request->size_class);
	}
}

static int take_private(struct tm_allocator *allocator, struct tmi_block_request *request,
			size_t size, size_t *offset)
{
	round_to_class(allocator, request, size);
	if (request->size_class != TMI_TAG_NO_CLASS &&
	    take_cached(allocator, request->size_class, request->alignment, offset))
		return 0;
	return take_locked(allocator, request, size, offset);
}

bool tmi_block_extend(struct tm_allocator *allocator, const struct tmi_block *block, size_t size)
{
	struct tmi_block_request request = { .alignment = TMI_UNIT };
	struct tmi_cache *cache;
	bool extended;

	if (!block->span || block->span->kind != TMI_SPAN_BLOCK || tmi_block_shared(block) ||
	    size > allocator->limit)
		return false;
	round_to_class(allocator, &request, size + allocator->redzone);
	cache = tmi_cache_lock(allocator);
	extended = tmi_pool_extend(allocator, cache, block->span, request.size);
	if (extended) {
		tmi_set_tag(allocator, block->offset,
			    request.size_class | (block->extra ? TMI_TAG_EXTRA : 0));
		count_malloc(allocator, request.size - block->size);
		if (cache && request.size_class != TMI_TAG_NO_CLASS)
			cache->owed += (int64_t)(request.size - block->size);
	}
	tmi_unlock(&allocator->lock);
	if (extended)
		tmi_watch(allocator, TMI_WATCH_WIDENED, block->data, size);
	return extended;
}

static int take_shareable(struct tm_allocator *allocator, struct tmi_block_request *request,
			  size_t size, size_t *offset)
{
	struct tmi_shared_block *shared;
	struct tmi_cache *cache;
	int err = tmi_arena_check_exports(&allocator->arena);

	if (err)
		return err;
	request->alignment = MAX(request->alignment, tmi_page_size());
	request->size = align_up(size, tmi_page_size());
	request->size_class = TMI_TAG_NO_CLASS;

	cache = tmi_cache_lock(allocator);
	shared = tmi_shared_take_spare(allocator, request);
	if (shared) {
		*offset = shared->buffer->share.offset;
	} else if (!(err = tmi_pool_take(allocator, cache, request, offset))) {
		err = tmi_shared_create(allocator, allocator->base + *offset, request->size, true,
					&shared);
		if (err)
			tmi_pool_give(allocator, *offset);
	}
	if (!err) {
		allocator->heap.span_at[*offset >> TMI_UNIT_SHIFT]->extra.shared = shared;
		tmi_set_tag(allocator, *offset, TMI_TAG_NO_CLASS | TMI_TAG_EXTRA);
		count_malloc(allocator, request->size);
		review_if_due(allocator);
	}
	tmi_unlock(&allocator->lock);
	return err;
}

/* Zeroes a range of the arena, but for the part that has just come from the kernel. */
static void zero_old_bytes(char *base, struct tmi_range block, struct tmi_range fresh)
{
	const size_t skip_from = MIN(MAX(fresh.start, block.start), block.end);
	const size_t skip_to = MIN(MAX(fresh.end, skip_from), block.end);

	memset(base + block.start, 0, skip_from - block.start);
	memset(base + skip_to, 0, block.end - skip_to);
}

static int check_request(const struct tm_allocator *allocator, size_t size, size_t alignment,
			 uint32_t flags)
{
	const struct tmi_arena *const arena = &allocator->arena;

	if (flags & ~(uint32_t)ALL_BLOCK_FLAGS ||
	    (flags & TM_BLOCK_ZEROED && flags & TM_BLOCK_KEEP_OLD_DATA))
		return tmi_fail(EINVAL, "block flags %#x are unknown or contradictory", flags);
	if (!is_power_of_two(alignment) || alignment > TM_MAX_ALIGNMENT)
		return tmi_fail(EINVAL, "alignment %zu is not a power of two up to 2 MiB",
				alignment);
	if (arena->flags & TM_MEMORY_CONTIGUOUS && alignment > arena->bus_alignment)
		return tmi_fail(EINVAL,
				"this contiguous pool is aligned to %zu bytes only, not %zu: "
				"give the allocator that alignment",
				arena->bus_alignment, alignment);
	if (size > allocator->limit)
		return tmi_fail(ENOMEM, "%zu bytes is more than the allocator's `%s` of %zu", size,
				allocator->limit < arena->size ? "limit" : "reserve",
				allocator->limit);
	return 0;
}

/* A block may lie across several commits, so their mappings are not enough. */
static int map_ahead(struct tm_allocator *allocator, char *data, size_t alignment)
{
	struct tmi_buffer *buffer;
	struct tmi_block block;
	const int err = tmi_block_at(allocator, data, &block)		     ?:
				tmi_block_buffer(allocator, &block, &buffer) ?:
				tmi_buffer_map_ahead(buffer, alignment);

	if (err) {
		tm_allocator_free(allocator, data);
		errno = -err;
	}
	return err;
}

static __attribute__((noinline)) void *allocate(struct tm_allocator *allocator, size_t size,
						size_t alignment, uint32_t flags)
{
	struct tmi_block_request request = { 0 };
	size_t offset, visible = MAX(size, 1);
	bool shareable, zero;
	char *data;

	if (tmi_allocator_check_own(allocator) ||
	    check_request(allocator, size, alignment ? alignment : 1, flags))
		return NULL;
	request.alignment = MAX(alignment, allocator->alignment_mask + 1);
	shareable = (flags | allocator->block_flags) & TM_BLOCK_SHAREABLE;
	zero = flags & TM_BLOCK_ZEROED || (shareable && !(flags & TM_BLOCK_KEEP_OLD_DATA));
	if (allocator->custom) {
		if (shareable) {
			tmi_error_set(ENOTSUP, "a custom allocator has no shareable blocks");
			return NULL;
		}
		if (tmi_custom_alloc(allocator, visible, request.alignment, &data))
			return NULL;
		return zero ? memset(data, 0, size) : data;
	}

	if (shareable ? take_shareable(allocator, &request, visible, &offset) :
			take_private(allocator, &request, visible + allocator->redzone, &offset))
		return NULL;
	data = allocator->base + offset;
	if (shareable)
		visible = request.size;
	tmi_watch(allocator, TMI_WATCH_ALLOCATED, data, visible);
	if (tmi_maps_each_block(allocator) && map_ahead(allocator, data, request.alignment))
		return NULL;
	if (zero)
		zero_old_bytes(allocator->base, (struct tmi_range){ offset, offset + visible },
			       request.zeroed);
	if (zero || shareable)
		tmi_watch(allocator, TMI_WATCH_FILLED, data, visible);
	return data;
}

/*
 * To keep away from a lock that other threads want: a cached block of this class or, if it would
 * be a span, of up to twice its size.
 */
static bool take_near(struct tm_allocator *allocator, size_t size_class, bool even_if_due,
		      size_t *offset)
{
	const size_t reach = size_class > TMI_LARGEST_SLAB_CLASS ? NEAR_CLASSES : 0;
	const size_t last = MIN(size_class + reach, TMI_CLASS_COUNT - 1);
	struct tmi_cache *const cache = tmi_own_cache(allocator);
	bool hit = false;

	if (tmi_cache_enter(cache) && (cache->ticks >= 0 || even_if_due))
		for (; size_class <= last && !hit; size_class++)
			hit = tmi_cache_pop(allocator, cache, size_class, 1, offset);
	tmi_cache_leave(cache);
	return hit;
}

/* Serves the usual miss, and does no more. Called with the lock. */
static inline bool take_quickly(struct tm_allocator *allocator, unsigned int size_class,
				size_t *offset)
{
	struct tmi_cache *const cache = tmi_own_cache(allocator);

	if (size_class <= TMI_LARGEST_SLAB_CLASS || allocator->alignment_mask >= TMI_UNIT ||
	    !tmi_cache_is_open(cache) || cache->ticks < 0 || tmi_depot_has_blocks(allocator) ||
	    !tmi_pool_take_quickly(allocator, cache, size_class, offset))
		return false;
	tmi_set_tag(allocator, *offset, size_class);
	return true;
}

/* A plain request that the cache could not serve, or at which it is due to report. */
static __attribute__((noinline)) void *allocate_missed(struct tm_allocator *allocator, size_t size,
						       size_t size_class)
{
	size_t offset;
	bool taken;

	if (unlikely(tmi_is_crowded(allocator)) && take_near(allocator, size_class, false, &offset))
		return allocator->base + offset;
	if (likely(tmi_trylock(&allocator->lock))) {
		taken = take_quickly(allocator, size_class, &offset);
		tmi_unlock(&allocator->lock);
	} else {
		tmi_note_crowding(allocator);
		taken = take_near(allocator, size_class, true, &offset);
	}
	return likely(taken) ? allocator->base + offset : allocate(allocator, size, 0, 0);
}

void *tm_allocator_malloc(struct tm_allocator *allocator, size_t size)
{
	size_t size_class, offset;

	if (unlikely(!allocator || size - 1 >= allocator->fast_size_limit))
		return allocate(allocator, size, 0, 0);
	size_class = tmi_class_of_last((size - 1) | allocator->alignment_mask);
	if (likely(take_cached(allocator, size_class, 1, &offset)))
		return allocator->base + offset;
	return allocate_missed(allocator, size, size_class);
}

void *tm_allocator_malloc_aligned(struct tm_allocator *allocator, size_t size, size_t alignment,
				  uint32_t block_flags)
{
	if (!block_flags && alignment <= TM_MIN_ALIGNMENT && !(alignment & (alignment - 1)))
		return tm_allocator_malloc(allocator, size);
	return allocate(allocator, size, alignment, block_flags);
}

static inline bool push_if_plain(struct tm_allocator *allocator, struct tmi_cache *cache,
				 size_t granule)
{
	const size_t tag = atomic_load_explicit(&allocator->words[granule], memory_order_relaxed);

	return likely(tag - 1 < TMI_CLASS_COUNT - 1) &&
	       tmi_cache_push(allocator, cache, tag, granule);
}

static inline bool give_cached(struct tm_allocator *allocator, size_t granule)
{
	struct tmi_cache *const cache = tmi_own_cache(allocator);
	const bool kept = likely(tmi_cache_enter(cache)) &&
			  push_if_plain(allocator, cache, granule);

	tmi_cache_leave(cache);
	return kept;
}

static void give_locked(struct tm_allocator *allocator, const struct tmi_block *block,
			unsigned int size_class)
{
	struct tmi_cache *const cache = tmi_cache_lock(allocator);

	if (!cache || size_class == TMI_TAG_NO_CLASS ||
	    !tmi_cache_keep(allocator, cache, size_class, block->offset)) {
		allocator->live -= (ptrdiff_t)block->size;
		if (cache && size_class != TMI_TAG_NO_CLASS)
			cache->owed = MAX(cache->owed - (int64_t)block->size, 0);
		tmi_pool_give(allocator, block->offset);
	} else {
		tmi_cache_settle(allocator, cache);
	}
	tmi_retention_enforce(allocator);
	tmi_allocator_unlock(allocator);
}

static __attribute__((noinline)) int release(struct tm_allocator *allocator, void *ptr)
{
	struct tmi_shared_block *shared;
	struct tmi_block block;
	unsigned int size_class;
	int err;

	if (!ptr)
		return 0;
	err = tmi_allocator_check_own(allocator);
	if (!err && allocator->custom)
		return tmi_custom_free(allocator, ptr);
	if (!err)
		err = tmi_block_at(allocator, ptr, &block);
	if (err)
		return err;
	size_class = tmi_tag_at(allocator, block.offset) & TMI_TAG_CLASS_MASK;
	shared = tmi_block_shared(&block);
	if (block.extra) {
		atomic_store_explicit(&block.extra->refcount, 0, memory_order_relaxed);
		atomic_store_explicit(&block.extra->shared, NULL, memory_order_relaxed);
	}
	tmi_watch(allocator, TMI_WATCH_FREED, ptr, block.size);
	if (!shared) {
		tmi_set_tag(allocator, block.offset, size_class);
		if (give_cached(allocator, block.offset >> TMI_GRANULE_SHIFT))
			return 0;
	}
	tmi_set_tag(allocator, block.offset, 0);
	if (shared)
		tmi_shared_free(allocator, shared);
	else
		give_locked(allocator, &block, size_class);
	return 0;
}

int tm_allocator_free(struct tm_allocator *allocator, void *ptr)
{
	size_t granule;

	if (unlikely(!allocator))
		return release(allocator, ptr);
	granule = tmi_granule_of(allocator, ptr);
	if (likely(tmi_is_fast_granule(allocator, granule)) &&
	    likely(give_cached(allocator, granule)))
		return 0;
	return release(allocator, ptr);
}
