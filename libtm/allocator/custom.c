// SPDX-License-Identifier: MIT
/* A user's own allocator. A tree of its blocks gives it every call that ours has. */
#include <search.h>
#include <stdlib.h>

#include "libtm/allocator/cache.h"
#include "libtm/base/sized.h"

/* Added to each block, so that it too has readable bytes after it. */
#define TAIL 64

struct tmi_custom {
	struct tm_allocator_ops ops;
	void *context;
	void *tree;
	struct record *spare; /* the last to be freed, for the next block */
};

struct record {
	char *data;
	size_t size;
	struct tmi_block_extra extra;
};

/* Ranges that overlap are equal, so a search for one byte finds its block. */
static int compare_ranges(const void *left, const void *right)
{
	const struct record *const a = left, *const b = right;

	if ((uintptr_t)a->data + a->size <= (uintptr_t)b->data)
		return -1;
	return (uintptr_t)b->data + b->size <= (uintptr_t)a->data;
}

static struct record *find_record(const struct tmi_custom *custom, const void *ptr)
{
	const struct record key = { .data = (char *)ptr, .size = 1 };
	struct record *const *const found = tfind(&key, &custom->tree, compare_ranges);

	return found ? *found : NULL;
}

bool tmi_custom_find(struct tm_allocator *allocator, const void *ptr, struct tmi_block *out)
{
	struct record *const record = find_record(allocator->custom, ptr);

	if (record)
		*out = (struct tmi_block){ record->data, record->size, .extra = &record->extra };
	return record;
}

/* Under the lock. */
static int add_record(struct tm_allocator *allocator, char *data, size_t size)
{
	struct tmi_custom *const custom = allocator->custom;
	struct record *const *node;

	if (!custom->spare && !(custom->spare = malloc(sizeof(*custom->spare))))
		return tmi_fail_nomem();
	*custom->spare = (struct record){ .data = data, .size = size };
	node = tsearch(custom->spare, &custom->tree, compare_ranges);
	if (!node)
		return tmi_fail_nomem();
	if (*node != custom->spare)
		return tmi_fail(EEXIST, "the custom allocator gave %p, which is still in use",
				data);
	custom->spare = NULL;
	allocator->live += (ptrdiff_t)size;
	tmi_note_peak(allocator, allocator->live);
	return 0;
}

int tmi_custom_alloc(struct tm_allocator *allocator, size_t size, size_t alignment, char **out)
{
	const struct tmi_custom *const custom = allocator->custom;
	const size_t usable = align_up(size, TM_MIN_ALIGNMENT);
	char *const data = custom->ops.alloc(custom->context, usable + TAIL, alignment);
	int err;

	if (!data)
		return tmi_fail(ENOMEM, "the custom allocator has no %zu bytes", usable + TAIL);
	if ((uintptr_t)data & (alignment - 1)) {
		err = tmi_fail(EINVAL, "the custom allocator gave %p, which is not aligned to %zu",
			       data, alignment);
	} else {
		tmi_lock(&allocator->lock);
		err = add_record(allocator, data, usable);
		tmi_unlock(&allocator->lock);
	}
	*out = data;
	if (likely(!err))
		return 0;
	/* Freeing an address that is in use would take it from its owner. */
	if (err != -EEXIST)
		custom->ops.free(custom->context, data, usable + TAIL);
	errno = -err;
	return err;
}

int tmi_custom_free(struct tm_allocator *allocator, void *ptr)
{
	struct tmi_custom *const custom = allocator->custom;
	const struct tmi_shared_block *shared;
	struct record *record;
	bool busy;

	tmi_lock(&allocator->lock);
	record = find_record(custom, ptr);
	if (record && record->data != ptr)
		record = NULL;
	shared = record ? record->extra.shared : NULL;
	busy = shared && shared->buffer->references > 1;
	if (record && !busy)
		tdelete(record, &custom->tree, compare_ranges);
	tmi_unlock(&allocator->lock);
	if (busy)
		return tmi_fail(EBUSY, "%p is a tensor's storage", ptr);
	if (!record) /* the lookup says why */
		return tmi_block_at(allocator, ptr, &(struct tmi_block){ 0 }) ?:
			       tmi_fail(EINVAL, "%p was not a live block", ptr);

	/* Outside the lock, and while the block still counts as live and so keeps `custom`. */
	custom->ops.free(custom->context, ptr, record->size + TAIL);
	tmi_shared_destroy(record->extra.shared);
	tmi_lock(&allocator->lock);
	allocator->live -= (ptrdiff_t)record->size;
	if (custom->spare)
		free(record);
	else
		custom->spare = record;
	tmi_allocator_unlock(allocator);
	return 0;
}

int tmi_custom_prepare(const struct tm_allocator *allocator, const struct tmi_block *block)
{
	const struct tmi_custom *const custom = allocator->custom;
	int err;

	if (!custom->ops.prepare)
		return 0;
	err = custom->ops.prepare(custom->context, block->data, block->size + TAIL);
	return err ? tmi_fail(err < 0 ? -err : EIO, "the custom allocator cannot prepare: %m") : 0;
}

void tmi_custom_destroy(struct tmi_custom *custom)
{
	if (!custom)
		return;
	if (custom->ops.destroy)
		custom->ops.destroy(custom->context);
	free(custom->spare);
	free(custom);
}

int tm_allocator_create_custom(const struct tm_allocator_ops *user_ops, void *context,
			       struct tm_allocator **out)
{
	struct tm_allocator *allocator;
	struct tm_allocator_ops ops;
	struct tmi_custom *custom;
	int err = tmi_sized_read(&ops, user_ops);

	if (err)
		return err;
	if (!ops.alloc || !ops.free)
		return tmi_fail(EINVAL, "a custom allocator needs both `alloc` and `free`");
	custom = malloc(sizeof(*custom));
	if (!custom)
		return tmi_fail_nomem();
	*custom = (struct tmi_custom){ .ops = ops, .context = context };
	err = tmi_allocator_new(&allocator);
	if (err) {
		free(custom);
		return err;
	}
	allocator->custom = custom;
	tmi_registry_add(allocator);
	*out = allocator;
	return 0;
}
