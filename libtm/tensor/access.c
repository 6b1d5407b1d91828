// SPDX-License-Identifier: MIT
/* Who is using a tensor: the CPU's maps, and the uses of everybody else. */
#include "libtm/allocator/allocator.h"
#include "libtm/tensor/tensor.h"

static inline int check_access(const struct tm_tensor *tensor, enum tm_access access)
{
	const int err = tmi_tensor_check_own(tensor);

	if (unlikely(err))
		return err;
	if (unlikely(!access || access & ~TM_READ_WRITE))
		return tmi_fail(EINVAL, "access %d is not TM_READ, TM_WRITE or both", (int)access);
	if (access & TM_WRITE && unlikely(tmi_tensor_is_constant(tensor)))
		return tmi_fail(EACCES,
				"the tensor is constant or read-only, and cannot be written");
	return 0;
}

/* Under the root's lock. An empty tensor has nothing to wait for, so reading it allocates too. */
static inline int need_storage(struct tm_tensor *root, bool allocate)
{
	if (root->storage.kind != TMI_NO_STORAGE)
		return 0;
	if (!allocate && root->desc.size &&
	    !(root->flags & (TMI_TENSOR_MANAGED | TM_TENSOR_NEVER_ALLOCATE | TM_TENSOR_ZEROED)))
		return tmi_fail(ENODATA, "the tensor has no storage yet, so nothing can be read");
	return tmi_storage_allocate(root, &root->desc, &root->storage);
}

/* The short way to do that, for a tensor and an allocator that ask for nothing special. */
static inline bool allocate_plainly(struct tm_tensor *root)
{
	struct tm_allocator *const allocator = root->allocator ?: tmi_default_allocator;
	char *data;

	if (unlikely(root->flags || tmi_tensor_requirements(root) || !allocator ||
		     allocator->generation != root->generation ||
		     root->desc.size - 1 >= allocator->fast_size_limit))
		return false;
	data = tm_allocator_malloc(allocator, (size_t)root->desc.size);
	if (unlikely(!data))
		return false;
	root->allocator = allocator;
	root->storage.kind = TMI_ALLOCATED;
	root->storage.data = data;
	root->storage.size = (size_t)root->desc.size;
	return true;
}

/* The root has a buffer. */
static struct tmi_place place_of(const struct tm_tensor *tensor)
{
	const struct tmi_storage *const storage = &tensor->root->storage;

	return (struct tmi_place){
		storage->buffer,
		(uintptr_t)storage->data - (uintptr_t)storage->buffer->data + tensor->offset,
	};
}

/* Under the root's lock and the mutex of its buffer, which is occupied. */
static inline void add_quiet_maps(struct tm_tensor *tensor, enum tm_access access,
				  unsigned int count)
{
	struct tmi_quiet_map *const map = &tensor->quiet;

	if (likely(!map->count)) {
		const struct tmi_place place = place_of(tensor);

		map->holder = tensor;
		map->offset = place.offset;
		map->size = (size_t)tensor->desc.size;
		map->access = 0;
		LIST_INSERT_HEAD(&place.buffer->quiet_maps, map, link);
	}
	map->access |= access;
	map->count += count;
	tensor->root->pins += count;
	atomic_store_explicit(&tensor->has_claimed, true, memory_order_relaxed);
}

/* The root, and then its views that have private maps. */
static struct tm_tensor *next_mapped(const struct tm_tensor *tensor)
{
	struct tmi_quiet_map *const map = tensor->parent ? LIST_NEXT(&tensor->quiet, link) :
							   LIST_FIRST(&tensor->mapped_views);

	return map ? container_of(map, struct tm_tensor, quiet) : NULL;
}

/* Private memory cannot have been exported or reserved, so its maps go on as quiet ones. */
static __attribute__((noinline)) int add_buffer(struct tm_tensor *root)
{
	struct tmi_buffer *buffer;
	const int err = tmi_storage_find_buffer(root, &buffer);

	if (err)
		return err;
	root->storage.buffer = buffer;
	pthread_mutex_lock(&buffer->mutex);
	for (struct tm_tensor *tensor = root, *next; tensor; tensor = next) {
		next = next_mapped(tensor);
		if (tensor->private_maps) {
			tmi_buffer_occupy(buffer);
			add_quiet_maps(tensor, tensor->private_access, tensor->private_maps);
			tensor->private_maps = 0; /* after this, another thread may free a view */
		}
	}
	pthread_mutex_unlock(&buffer->mutex);
	LIST_INIT(&root->mapped_views);
	return 0;
}

static int pin_locked(struct tm_tensor *tensor, struct tmi_place *out)
{
	struct tm_tensor *const root = tensor->root;
	const int err = root->storage.buffer ? 0 : add_buffer(root);

	if (err)
		return err;
	root->pins++;
	*out = place_of(tensor);
	return 0;
}

int tmi_tensor_pin(struct tm_tensor *tensor, enum tm_access access, bool allocate,
		   struct tmi_place *out)
{
	int err = check_access(tensor, access);

	if (err)
		return err;
	tmi_tensor_lock(tensor->root);
	err = need_storage(tensor->root, allocate || access & TM_WRITE);
	if (!err)
		err = pin_locked(tensor, out);
	tmi_tensor_unlock(tensor->root);
	return err;
}

void tmi_tensor_unpin(struct tm_tensor *tensor)
{
	tmi_tensor_lock(tensor->root);
	tensor->root->pins--;
	tmi_tensor_unlock(tensor->root);
}

/* In place: a struct that is written by fields and at once copied whole stalls the processor. */
static void describe_claim(struct tmi_claim *claim, const struct tm_tensor *tensor,
			   const struct tmi_place *place, const void *party, enum tm_access access)
{
	claim->holder = tensor;
	claim->party = party;
	claim->offset = place->offset;
	claim->size = (size_t)tensor->desc.size;
	claim->access = access;
	claim->count = 1;
	claim->ending = 0;
}

/* While a claim waits for a ring's slot, the next frame may move its plane. It cannot afterwards. */
static int claim_pinned(const struct tm_tensor *tensor, struct tmi_place place, const void *party,
			enum tm_access access, struct tmi_deadline *deadline,
			struct tmi_claim *claim)
{
	for (;;) {
		int err;

		describe_claim(claim, tensor, &place, party, access);
		err = tmi_buffer_claim(place.buffer, claim, deadline);
		if (err)
			return err;
		place = place_of(tensor);
		if (likely(place.offset == claim->offset && tensor->desc.size == claim->size))
			return 0;
		tmi_buffer_unclaim(place.buffer, claim);
	}
}

/*
 * Finds one of the tensor's claims and marks it as ending. Returns its buffer, or NULL if there is
 * none. Called with the root's lock, which it drops.
 */
static struct tmi_buffer *find_ending(const struct tm_tensor *tensor, const void *party,
				      struct tmi_claim *claim)
{
	const struct tmi_place place = tensor->root->storage.buffer ? place_of(tensor) :
								      (struct tmi_place){ 0 };

	tmi_tensor_unlock(tensor->root);
	describe_claim(claim, tensor, &place, party, 0);
	return place.buffer && tmi_buffer_find_ending(place.buffer, claim) ? place.buffer : NULL;
}

static int prepare_custom(const struct tm_tensor *root)
{
	struct tmi_block block;
	int err;

	while (root->storage.block)
		root = root->storage.block->root;
	if (root->storage.kind != TMI_ALLOCATED || likely(!root->allocator->custom))
		return 0;
	err = tmi_block_at(root->allocator, root->storage.data, &block);
	return err ? err : tmi_custom_prepare(root->allocator, &block);
}

/* Called with the root's lock, which it drops. */
static __attribute__((noinline)) int map_shared(struct tm_tensor *tensor, enum tm_access access,
						int timeout_ms)
{
	struct tmi_deadline *const deadline = TMI_DEADLINE(timeout_ms);
	struct tmi_place place;
	struct tmi_claim claim;
	int err = pin_locked(tensor, &place);

	tmi_tensor_unlock(tensor->root);
	if (err)
		return err;
	err = claim_pinned(tensor, place, TMI_CPU, access, deadline, &claim) ?:
		      tmi_buffer_begin(place.buffer, &claim, deadline);
	if (!err) {
		err = prepare_custom(tensor->root);
		if (err)
			tmi_buffer_end(place.buffer, &claim);
	}
	if (err)
		tmi_tensor_unpin(tensor);
	else
		atomic_store_explicit(&tensor->has_claimed, true, memory_order_relaxed);
	return err;
}

/* Called with the root's lock, which it drops. */
static inline int map_privately(struct tm_tensor *tensor, struct tm_tensor *root,
				enum tm_access access, void **data)
{
	const uint32_t maps = atomic_load_explicit(&tensor->private_maps, memory_order_relaxed);

	if (tensor != root && likely(!maps))
		LIST_INSERT_HEAD(&root->mapped_views, &tensor->quiet, link);
	tensor->private_access = (uint8_t)(maps ? tensor->private_access | access : access);
	atomic_store_explicit(&tensor->private_maps, maps + 1, memory_order_relaxed);
	*data = tensor == root ? root->storage.data : tmi_tensor_first_byte(tensor);
	tmi_tensor_unlock(root);
	return 0;
}

/* Under the root's lock. A custom allocator, which has no arena, may want to hear of each map. */
static inline bool map_quietly(struct tm_tensor *tensor, enum tm_access access)
{
	struct tmi_buffer *const buffer = tensor->root->storage.buffer;
	bool quiet;

	if (!buffer || buffer->exported || !buffer->arena)
		return false;
	pthread_mutex_lock(&buffer->mutex);
	quiet = !buffer->exported && !buffer->claims.root && tmi_buffer_occupy(buffer);
	if (likely(quiet))
		add_quiet_maps(tensor, access, 1);
	pthread_mutex_unlock(&buffer->mutex);
	return quiet;
}

/* Under the root's lock. False if it has no quiet map left. */
static inline bool unmap_quietly(struct tm_tensor *tensor)
{
	struct tmi_buffer *const buffer = tensor->root->storage.buffer;
	bool quiet;

	if (!buffer || buffer->exported)
		return false;
	pthread_mutex_lock(&buffer->mutex);
	quiet = tensor->quiet.count;
	if (likely(quiet && !--tensor->quiet.count)) {
		LIST_REMOVE(&tensor->quiet, link);
		tmi_buffer_vacate_if_unused(buffer);
	}
	pthread_mutex_unlock(&buffer->mutex);
	tensor->root->pins -= quiet;
	return quiet;
}

/* Called with the root's lock, which it drops. */
static __attribute__((noinline)) int map_locked(struct tm_tensor *tensor, enum tm_access access,
						int timeout_ms, void **data)
{
	int err = need_storage(tensor->root, access & TM_WRITE);

	if (err) {
		tmi_tensor_unlock(tensor->root);
		return err;
	}
	if (tmi_tensor_is_private(tensor->root))
		return map_privately(tensor, tensor->root, access, data);
	if (map_quietly(tensor, access))
		tmi_tensor_unlock(tensor->root);
	else
		err = map_shared(tensor, access, timeout_ms);
	if (!err)
		*data = tmi_tensor_first_byte(tensor);
	return err;
}

static __attribute__((noinline)) int map_any(struct tm_tensor *tensor, enum tm_access access,
					     int timeout_ms, void **data)
{
	const int err = check_access(tensor, access);

	if (unlikely(err))
		return err;
	tmi_tensor_lock(tensor->root);
	if (likely(tensor->root->storage.kind && tmi_tensor_is_private(tensor->root)))
		return map_privately(tensor, tensor->root, access, data);
	return map_locked(tensor, access, timeout_ms, data);
}

/* Roots have a path of their own, in which no store waits for its address to be loaded. */
int tm_tensor_map(struct tm_tensor *tensor, enum tm_access access, int timeout_ms, void **data)
{
	if (unlikely(!tensor) || tensor->parent || unlikely(tmi_is_inherited(tensor->generation)) ||
	    unlikely(access - 1U >= TM_READ_WRITE) || tensor->flags & TM_TENSOR_CONSTANT ||
	    tensor->storage.read_only)
		return map_any(tensor, access, timeout_ms, data);
	tmi_tensor_lock(tensor);
	if (tensor->storage.kind ? tmi_tensor_is_private(tensor) :
				   access & TM_WRITE && allocate_plainly(tensor))
		return map_privately(tensor, tensor, access, data);
	return map_locked(tensor, access, timeout_ms, data);
}

/* Called with the root's lock, which it drops. */
static __attribute__((noinline)) int unmap_shared(struct tm_tensor *tensor)
{
	struct tmi_buffer *buffer;
	struct tmi_claim claim;
	int err;

	if (unmap_quietly(tensor)) {
		tmi_tensor_unlock(tensor->root);
		return 0;
	}
	buffer = find_ending(tensor, TMI_CPU, &claim);
	if (!buffer)
		return tmi_fail(EINVAL, "the tensor is not mapped");
	err = tmi_buffer_end(buffer, &claim);
	tmi_tensor_unpin(tensor);
	return err;
}

static inline int unmap(struct tm_tensor *tensor, struct tm_tensor *root)
{
	uint32_t maps;

	tmi_tensor_lock(root);
	maps = atomic_load_explicit(&tensor->private_maps, memory_order_relaxed);
	if (unlikely(!maps))
		return unmap_shared(tensor);
	if (tensor != root && likely(maps == 1))
		LIST_REMOVE(&tensor->quiet, link);
	atomic_store_explicit(&tensor->private_maps, maps - 1, memory_order_relaxed);
	tmi_tensor_unlock(root);
	return 0;
}

int tm_tensor_unmap(struct tm_tensor *tensor)
{
	const int err = tmi_tensor_check_own(tensor);

	if (unlikely(err))
		return err;
	return tensor->parent ? unmap(tensor, tensor->root) : unmap(tensor, tensor);
}

bool tmi_tensor_has_storage(const struct tm_tensor *tensor)
{
	bool has_storage;

	tmi_tensor_lock(tensor->root);
	has_storage = tensor->root->storage.kind != TMI_NO_STORAGE;
	tmi_tensor_unlock(tensor->root);
	return has_storage;
}

struct tmi_buffer *tmi_tensor_buffer(const struct tm_tensor *tensor)
{
	struct tmi_buffer *buffer;

	tmi_tensor_lock(tensor->root);
	buffer = tensor->root->storage.buffer;
	tmi_tensor_unlock(tensor->root);
	return buffer;
}

void tmi_tensor_drop_maps(struct tm_tensor *tensor)
{
	struct tmi_buffer *buffer;
	struct tmi_claim claim;

	if (tmi_is_inherited(tensor->generation))
		return;
	tmi_tensor_lock(tensor->root);
	if (tensor->parent && tensor->private_maps)
		LIST_REMOVE(&tensor->quiet, link);
	while (unmap_quietly(tensor))
		;
	while ((buffer = find_ending(tensor, TMI_CPU, &claim))) {
		tmi_buffer_end(buffer, &claim);
		tmi_tensor_lock(tensor->root);
		tensor->root->pins--;
	}
}

const void *tm_tensor_data(const struct tm_tensor *tensor)
{
	return tmi_tensor_check_own(tensor) || !tmi_tensor_has_storage(tensor) ?
		       NULL :
		       tmi_tensor_first_byte(tensor);
}

void *tm_tensor_mutable_data(struct tm_tensor *tensor)
{
	struct tmi_place place = { 0 };
	int err = check_access(tensor, TM_READ_WRITE);

	if (err)
		return NULL;
	tmi_tensor_lock(tensor->root);
	err = need_storage(tensor->root, true);
	if (!err && !tmi_tensor_is_private(tensor->root))
		err = pin_locked(tensor, &place);
	tmi_tensor_unlock(tensor->root);
	if (place.buffer) {
		err = tmi_buffer_prepare(place.buffer, place.offset, (size_t)tensor->desc.size,
					 TMI_DEADLINE(TM_FOREVER));
		if (!err)
			err = prepare_custom(tensor->root);
		tmi_tensor_unpin(tensor);
	}
	if (err) {
		errno = -err;
		return NULL;
	}
	/* An empty tensor that was imported from NULL has not failed. */
	return tmi_tensor_first_byte(tensor) ?: (void *)tensor;
}

int tmi_use_begin(struct tmi_use *use, struct tm_tensor *tensor, const void *party,
		  enum tmi_route route, enum tm_access access, struct tmi_deadline *deadline)
{
	struct tmi_place place;
	int err = tmi_tensor_pin(tensor, access, false, &place);

	if (err)
		return err;
	use->tensor = tensor;
	use->route = route;
	use->buffer = place.buffer;
	err = claim_pinned(tensor, place, party, access, deadline, &use->claim);
	if (!err && route == TMI_DIRECT)
		err = tmi_buffer_begin(use->buffer, &use->claim, deadline);
	else if (!err && (err = tmi_buffer_hand_over(use->buffer)))
		tmi_buffer_unclaim(use->buffer, &use->claim);
	if (err)
		tmi_tensor_unpin(tensor);
	else
		tm_tensor_ref(tensor);
	return err;
}

int tmi_use_find(struct tmi_use *use, struct tm_tensor *tensor, const void *party,
		 enum tmi_route route)
{
	const int err = tmi_tensor_check_own(tensor);

	if (err)
		return err;
	use->tensor = tensor;
	use->route = route;
	tmi_tensor_lock(tensor->root);
	use->buffer = find_ending(tensor, party, &use->claim);
	if (!use->buffer)
		return tmi_fail(EINVAL, "this device has not begun to use the tensor");
	return 0;
}

void tmi_use_put_back(const struct tmi_use *use)
{
	struct tmi_claim mark = use->claim;

	mark.count = 0;
	tmi_buffer_unclaim(use->buffer, &mark);
}

int tmi_use_end(const struct tmi_use *use)
{
	int err = 0;

	if (use->route == TMI_DIRECT)
		err = tmi_buffer_end(use->buffer, &use->claim);
	else
		tmi_buffer_unclaim(use->buffer, &use->claim);
	tmi_tensor_unpin(use->tensor);
	tm_tensor_unref(use->tensor);
	return err;
}
