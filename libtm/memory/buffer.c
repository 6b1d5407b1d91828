// SPDX-License-Identifier: MIT
/* A buffer's life: where it comes from, its exports and its device mappings. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libtm/base/fork.h"
#include "libtm/memory/buffer.h"
#include "libtm/memory/device.h"

static int allocate(struct tmi_buffer **out)
{
	struct tmi_buffer *buffer;
	uint32_t generation;
	const int err = tmi_generation(&generation);

	if (err)
		return err;
	buffer = malloc(sizeof(*buffer));
	if (!buffer)
		return tmi_fail_nomem();
	*buffer = (struct tmi_buffer){
		.references = 1,
		.generation = generation,
		.share.fd = -1,
		.sync_fd = -1,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.claims_changed = PTHREAD_COND_INITIALIZER,
	};
	*out = buffer;
	return 0;
}

static size_t window_size(const struct tmi_buffer *buffer)
{
	return (size_t)align_up(buffer->size, tmi_page_size());
}

static void drop_mappings(struct tmi_buffer *buffer)
{
	while (buffer->mapping_count)
		tmi_mapping_unref(buffer->mappings[--buffer->mapping_count]);
}

static void destroy(struct tmi_buffer *buffer)
{
	drop_mappings(buffer);
	tmi_mapping_unref(buffer->ahead);
	/* A child may have been forked while another thread was changing the claims. */
	if (!tmi_is_inherited(buffer->generation)) {
		tmi_buffer_hand_over(buffer);
		tmi_claim_set_destroy(&buffer->claims);
		if (buffer->imported && buffer->data)
			tmi_window_unimport(buffer->data, window_size(buffer));
	}
	if (buffer->share.fd >= 0)
		close(buffer->share.fd);
	free(buffer->mappings);
	free(buffer);
}

void tmi_buffer_unref(struct tmi_buffer *buffer)
{
	if (buffer && !--buffer->references)
		destroy(buffer);
}

int tmi_buffer_create(struct tmi_arena *arena, void *data, size_t size, bool shareable,
		      struct tmi_buffer **out)
{
	struct tmi_buffer *buffer;
	int err = allocate(&buffer);

	if (err)
		return err;
	buffer->data = data;
	buffer->size = buffer->share.size = size;
	buffer->shareable = shareable;
	buffer->arena = arena;
	if (arena) {
		buffer->share.offset = (size_t)(buffer->data - arena->base);
		buffer->of_module = arena->backend->id == TM_BACKEND_TM;
		if (buffer->of_module)
			buffer->sync_fd = arena->fd;
		if (shareable && arena->backend->isolate)
			err = arena->backend->isolate(arena, &buffer->share);
	}
	if (err)
		destroy(buffer);
	else
		*out = buffer;
	return err;
}

static int map_import(struct tmi_buffer *buffer, int fd, size_t alignment)
{
	const int protection = buffer->read_only ? PROT_READ : PROT_READ | PROT_WRITE;

	buffer->share.fd = tmi_dmabuf_dup(fd);
	if (buffer->share.fd < 0)
		return buffer->share.fd;
	return tmi_window_import(window_size(buffer), MAX(alignment, 1), protection, fd,
				 &buffer->data);
}

int tmi_buffer_import(int fd, const struct tmi_dmabuf_info *info, size_t alignment,
		      struct tmi_buffer **out)
{
	struct tmi_buffer *buffer;
	int err;

	if (info->size > PTRDIFF_MAX)
		return tmi_fail(ENOMEM, "no address space for %" PRIu64 " bytes", info->size);
	err = allocate(&buffer);
	if (err)
		return err;
	buffer->size = buffer->share.size = (size_t)info->size;
	buffer->shareable = buffer->imported = true;
	buffer->exported = true;
	buffer->read_only = !info->writable;
	buffer->of_module = info->of_module;
	buffer->sync_fd = info->node;
	err = map_import(buffer, fd, alignment);
	if (err)
		destroy(buffer);
	else
		*out = buffer;
	return err;
}

static int export_import(const struct tmi_buffer *buffer, enum tm_access access)
{
	if (access & TM_WRITE && buffer->read_only)
		return tmi_fail(EACCES,
				"the imported dma-buf is read-only: export it with TM_READ");
	if (!(access & TM_WRITE) && !buffer->read_only)
		return tmi_fail(ENOTSUP,
				"only its exporter can make an imported dma-buf read-only");
	return tmi_dmabuf_dup(buffer->share.fd);
}

static int new_fd(struct tmi_buffer *buffer, enum tm_access access, struct tmi_blob blob)
{
	struct tmi_arena *const arena = buffer->arena;
	int fd;

	if (!access || access & ~TM_READ_WRITE)
		return tmi_fail(EINVAL, "an export's access is TM_READ or TM_READ_WRITE");
	if (buffer->imported)
		return export_import(buffer, access);
	if (!buffer->shareable)
		return tmi_fail(EINVAL,
				"only memory that was allocated as shareable can be exported");
	if (!(access & TM_WRITE) && !(arena->capabilities & TM_CAN_EXPORT_READ_ONLY))
		return tmi_fail(ENOTSUP,
				"the %s backend has no read-only exports: load the tm module",
				tm_backend_name(arena->backend->id));
	pthread_mutex_lock(&buffer->mutex);
	fd = tmi_buffer_claim_quiet_maps(buffer) ?:
		     arena->backend->export(arena, &buffer->share, access, blob);
	if (fd >= 0 && !buffer->exported)
		buffer->exported = true;
	if (fd >= 0 && blob.size)
		buffer->labelled = true;
	pthread_mutex_unlock(&buffer->mutex);
	return fd;
}

int tmi_buffer_export(struct tmi_buffer *buffer, enum tm_access access, struct tmi_blob blob)
{
	const int fd = new_fd(buffer, access, blob);

	buffer->exports += fd >= 0;
	return fd;
}

static int map_block(const struct tmi_buffer *buffer, struct tm_device *device, size_t alignment,
		     struct tmi_mapping **out)
{
	const struct tmi_map_request request = tmi_arena_map_request(
		buffer->arena, device, buffer->share.offset, buffer->size, alignment);

	if (buffer->ahead && buffer->ahead->device == device &&
	    tmi_mapping_serves(buffer->ahead, &request)) {
		*out = tmi_mapping_ref(buffer->ahead);
		return 0;
	}
	return tmi_arena_map(buffer->arena, device, &request, out);
}

int tmi_buffer_map_ahead(struct tmi_buffer *buffer, size_t alignment)
{
	struct tmi_mapping *mapping;
	const int err = map_block(buffer, buffer->arena->bound.device, alignment, &mapping);

	if (err)
		return err;
	tmi_mapping_unref(buffer->ahead);
	buffer->ahead = mapping;
	return 0;
}

static int add_mapping(struct tmi_buffer *buffer, struct tm_device *device, size_t alignment)
{
	const struct tmi_map_request whole = {
		.fd = buffer->share.fd,
		.read_only = buffer->read_only,
		.size = buffer->size,
	};
	struct tmi_mapping **slots;
	int err;

	if (!buffer->arena && !buffer->imported)
		return tmi_fail(ENOTSUP, "ordinary host memory has no bus address: "
					 "use a libtm allocator's memory, or a dma-buf");
	slots = reallocarray(buffer->mappings, buffer->mapping_count + 1,
			     sizeof(struct tmi_mapping *));
	if (!slots)
		return tmi_fail_nomem();
	buffer->mappings = slots;
	slots += buffer->mapping_count;
	err = buffer->imported ? tmi_mapping_create(device, &whole, slots) :
				 map_block(buffer, device, alignment, slots);
	if (err)
		return err;
	buffer->mapping_count++;
	buffer->bounced |= (*slots)->bounced;
	return 0;
}

int tmi_buffer_mapping(struct tmi_buffer *buffer, struct tm_device *device, size_t alignment,
		       const struct tmi_mapping **out)
{
	size_t index = 0;
	int err = 0;

	if (unlikely(device->unbound))
		return tmi_device_fail_unbound(device);
	pthread_mutex_lock(&buffer->mutex);
	while (index < buffer->mapping_count && buffer->mappings[index]->device != device)
		index++;
	if (index == buffer->mapping_count)
		err = add_mapping(buffer, device, alignment);
	if (!err)
		*out = buffer->mappings[index];
	pthread_mutex_unlock(&buffer->mutex);
	return err;
}

static uint64_t inode_of(struct tmi_buffer *buffer)
{
	struct stat status;
	int fd;

	if (buffer->inode)
		return buffer->inode;
	fd = tmi_buffer_export(buffer, buffer->read_only ? TM_READ : TM_READ_WRITE,
			       (struct tmi_blob){ 0 });
	if (fd < 0)
		return 0;
	if (!fstat(fd, &status))
		buffer->inode = status.st_ino;
	close(fd);
	return buffer->inode;
}

bool tmi_buffers_are_aliases(struct tmi_buffer *a, struct tmi_buffer *b)
{
	return a != b && a->exported && b->exported && (a->imported || b->imported) &&
	       a->size == b->size && inode_of(a) && inode_of(a) == inode_of(b);
}

bool tmi_buffer_is_held_outside(struct tmi_buffer *buffer)
{
	if (buffer->exported && buffer->arena->backend == &tmi_backend_tm &&
	    !tmi_backend_tm.reclaim(buffer->arena, &buffer->share))
		buffer->exported = buffer->labelled = false;
	return buffer->exported;
}

bool tmi_buffer_reclaim(struct tmi_buffer *buffer)
{
	if (buffer->references > 1)
		return false;
	/* Even if an importer holds on: left until the process ends, they would be quarantined. */
	drop_mappings(buffer);
	if (buffer->exported && buffer->arena->backend->reclaim(buffer->arena, &buffer->share))
		return false;
	buffer->exported = buffer->labelled = false;
	buffer->prepared = false;
	buffer->fetched = false;
	buffer->inode = 0;
	return true;
}

bool tmi_buffer_rejoin(struct tmi_buffer *buffer)
{
	struct tmi_arena *const arena = buffer->arena;

	return !buffer->shareable || !arena->backend->rejoin ||
	       !arena->backend->rejoin(arena, &buffer->share);
}
