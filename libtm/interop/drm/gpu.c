// SPDX-License-Identifier: MIT
/* A DRM file, and the count of its GEM handles that the kernel does not keep. */
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xf86drm.h>

#include "libtm/interop/drm/gpu.h"

struct handle {
	uint32_t number;
	unsigned int imports;
	uint64_t users_inode; /* not 0: the user had this handle first, for this dma-buf */
};

int tmi_gpu_check_own(const struct tm_gpu *gpu)
{
	if (!gpu)
		return tmi_fail(EINVAL, "the GPU is NULL");
	return tmi_is_inherited(gpu->generation) ? tmi_fail_inherited("GPU") : 0;
}

int tm_gpu_from_fd(int fd, struct tm_gpu **out)
{
	uint64_t sharing = 0;
	uint32_t generation;
	struct tm_gpu *gpu;
	int own_fd;

	if (drmGetCap(fd, DRM_CAP_PRIME, &sharing) && errno == ENOMEM)
		return tmi_fail_errno("cannot ask the DRM device what it can do");
	if (!sharing)
		return tmi_fail(ENOTTY, "this is not a DRM device that shares buffers");
	own_fd = tmi_generation(&generation) ?: tmi_dmabuf_dup(fd);
	if (own_fd < 0)
		return own_fd;
	gpu = malloc(sizeof(*gpu));
	if (!gpu) {
		close(own_fd);
		return tmi_fail_nomem();
	}
	*gpu = (struct tm_gpu){
		.references = 1,
		.generation = generation,
		.fd = own_fd,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
	*out = gpu;
	return 0;
}

int tm_gpu_open(const char *path, struct tm_gpu **out)
{
	int fd, err;

	if (!path)
		return tmi_fail(EINVAL, "the path is NULL");
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return tmi_fail_errno("cannot open %s", path);
	err = tm_gpu_from_fd(fd, out);
	close(fd);
	return err ? tmi_fail(-err, "%s: %s", path, tm_error_message()) : 0;
}

static int compare_numbers(const void *left, const void *right)
{
	const struct handle *const a = left, *const b = right;

	return (a->number > b->number) - (a->number < b->number);
}

static int compare_inodes(const void *left, const void *right)
{
	const struct handle *const a = left, *const b = right;

	return (a->users_inode > b->users_inode) - (a->users_inode < b->users_inode);
}

static struct handle *find_handle(struct tm_gpu *gpu, uint32_t number)
{
	struct handle *const *const found =
		tfind(&(struct handle){ .number = number }, &gpu->handles, compare_numbers);

	return found ? *found : NULL;
}

static struct handle *find_users_handle(struct tm_gpu *gpu, uint64_t inode)
{
	struct handle *const *const found = tfind(&(struct handle){ .users_inode = inode },
						  &gpu->users_handles, compare_inodes);

	return found ? *found : NULL;
}

/* The record of this number, which is made if need be; or NULL. */
static struct handle *record_handle(struct tm_gpu *gpu, uint32_t number)
{
	struct handle *handle = find_handle(gpu, number);

	if (handle)
		return handle;
	handle = malloc(sizeof(*handle));
	if (!handle)
		return NULL;
	*handle = (struct handle){ .number = number };
	if (tsearch(handle, &gpu->handles, compare_numbers))
		return handle;
	free(handle);
	return NULL;
}

static void take_from_user(struct tm_gpu *gpu, struct handle *handle)
{
	if (find_users_handle(gpu, handle->users_inode) == handle)
		tdelete(handle, &gpu->users_handles, compare_inodes);
	handle->users_inode = 0;
}

static void forget_handle(struct tm_gpu *gpu, struct handle *handle)
{
	take_from_user(gpu, handle);
	tdelete(handle, &gpu->handles, compare_numbers);
	free(handle);
}

void tm_gpu_close(struct tm_gpu *gpu)
{
	if (!gpu || --gpu->references)
		return;
	/* A child may have inherited the trees in the middle of a change. */
	while (gpu->handles && !tmi_is_inherited(gpu->generation)) {
		struct handle *const handle = *(struct handle **)gpu->handles;

		if (!handle->users_inode)
			drmCloseBufferHandle(gpu->fd, handle->number);
		forget_handle(gpu, handle);
	}
	close(gpu->fd);
	free(gpu);
}

int tm_gpu_fd(const struct tm_gpu *gpu)
{
	return tmi_gpu_check_own(gpu) ?: gpu->fd;
}

static uint64_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

/* The user closes handles without telling us, and the kernel gives their numbers out again. */
static void forget_if_closed(struct tm_gpu *gpu, uint64_t inode)
{
	struct handle *const handle = find_users_handle(gpu, inode);
	int fd;

	if (!handle || handle->imports)
		return;
	if (drmPrimeHandleToFD(gpu->fd, handle->number, DRM_CLOEXEC | DRM_RDWR, &fd)) {
		if (errno == ENOENT)
			forget_handle(gpu, handle);
		return;
	}
	if (inode_of(fd) != inode)
		forget_handle(gpu, handle);
	close(fd);
}

/* Notes that a handle is not ours to close, unless we made it. */
static int note_users_handle(struct tm_gpu *gpu, uint32_t number, uint64_t inode)
{
	struct handle *const handle = record_handle(gpu, number);
	struct handle **entry;

	if (!handle)
		return tmi_fail_nomem();
	if (handle->imports)
		return 0;
	take_from_user(gpu, handle);
	handle->users_inode = inode;
	entry = tsearch(handle, &gpu->users_handles, compare_inodes);
	if (!entry) {
		forget_handle(gpu, handle);
		return tmi_fail_nomem();
	}
	*entry = handle;
	return 0;
}

int tmi_gpu_probe(const struct tm_gpu *gpu, struct drm_mode_create_dumb *probe)
{
	*probe = (struct drm_mode_create_dumb){ .width = 1, .height = 1, .bpp = 32 };
	if (drmIoctl(gpu->fd, DRM_IOCTL_MODE_CREATE_DUMB, probe))
		return tmi_fail_errno("the display cannot make a buffer");
	drmCloseBufferHandle(gpu->fd, probe->handle);
	return 0;
}

/* The kernel does not say whether a handle is new, but a new one has the lowest free number. */
static int import_dmabuf(struct tm_gpu *gpu, int fd, bool borrow, uint32_t *number)
{
	struct drm_mode_create_dumb next = { 0 };
	struct handle *handle;
	int err = borrow ? tmi_gpu_probe(gpu, &next) : 0;

	if (err)
		return err;
	if (gpu->users_handles)
		forget_if_closed(gpu, inode_of(fd));
	if (drmPrimeFDToHandle(gpu->fd, fd, number))
		return tmi_fail_errno("the GPU cannot import this memory, "
				      "which may have to be writable or contiguous");
	if (borrow && *number != next.handle)
		err = note_users_handle(gpu, *number, inode_of(fd));
	if (err)
		return err;
	handle = record_handle(gpu, *number);
	if (!handle) {
		drmCloseBufferHandle(gpu->fd, *number);
		return tmi_fail_nomem();
	}
	if (handle->users_inode && handle->users_inode != inode_of(fd))
		take_from_user(gpu, handle);
	handle->imports++;
	return 0;
}

static int import(struct tm_gpu *gpu, struct tm_tensor *tensor, bool borrow, uint32_t *handle,
		  uint64_t *offset)
{
	int fd, err = tmi_gpu_check_own(gpu) ?: tmi_tensor_check_own(tensor);

	if (!err)
		err = tm_tensor_export(tensor,
				       tm_tensor_is_constant(tensor) ? TM_READ : TM_READ_WRITE, &fd,
				       offset);
	if (err)
		return err;
	pthread_mutex_lock(&gpu->mutex);
	err = tmi_buffer_hand_over(tmi_tensor_buffer(tensor)) ?:
		      import_dmabuf(gpu, fd, borrow, handle);
	pthread_mutex_unlock(&gpu->mutex);
	close(fd);
	return err;
}

int tm_gpu_import(struct tm_gpu *gpu, struct tm_tensor *tensor, uint32_t *handle, uint64_t *offset)
{
	return import(gpu, tensor, false, handle, offset);
}

int tmi_gpu_borrow(struct tm_gpu *gpu, struct tm_tensor *tensor, uint32_t *handle, uint64_t *offset)
{
	return import(gpu, tensor, true, handle, offset);
}

int tm_gpu_release(struct tm_gpu *gpu, uint32_t number)
{
	struct handle *handle;
	int err = tmi_gpu_check_own(gpu);

	if (err)
		return err;
	pthread_mutex_lock(&gpu->mutex);
	handle = find_handle(gpu, number);
	if (!handle || !handle->imports) {
		err = tmi_fail(EINVAL, "handle %u is not from tm_gpu_import()", number);
	} else if (!--handle->imports && !handle->users_inode) {
		drmCloseBufferHandle(gpu->fd, number);
		forget_handle(gpu, handle);
	}
	pthread_mutex_unlock(&gpu->mutex);
	return err;
}

int tm_tensor_from_gpu(struct tm_gpu *gpu, uint32_t handle, uint64_t modifier,
		       const struct tm_desc *desc, struct tm_tensor **out)
{
	int fd, err = tmi_gpu_check_own(gpu) ?: tmi_drm_check_modifier(modifier);

	if (err)
		return err;
	if (drmPrimeHandleToFD(gpu->fd, handle, DRM_CLOEXEC | DRM_RDWR, &fd))
		return tmi_fail_errno("the GPU cannot export handle %u", handle);
	pthread_mutex_lock(&gpu->mutex);
	err = note_users_handle(gpu, handle, inode_of(fd));
	pthread_mutex_unlock(&gpu->mutex);
	err = err ?: tm_tensor_from_dmabuf(fd, desc, out);
	close(fd);
	return err;
}
