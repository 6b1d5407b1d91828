// SPDX-License-Identifier: MIT
/* A DRM file, and the count of its GEM handles that the kernel does not keep. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xf86drm.h>

#include "libtm/interop/drm/gpu.h"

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

	if (drmGetCap(fd, DRM_CAP_PRIME, &sharing) || !sharing)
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

void tm_gpu_close(struct tm_gpu *gpu)
{
	if (!gpu || --gpu->references)
		return;
	for (size_t i = 0; i < gpu->handle_count && !tmi_is_inherited(gpu->generation); i++)
		if (!gpu->handles[i].users_inode)
			drmCloseBufferHandle(gpu->fd, gpu->handles[i].number);
	close(gpu->fd);
	free(gpu->handles);
	free(gpu);
}

int tm_gpu_fd(const struct tm_gpu *gpu)
{
	return tmi_gpu_check_own(gpu) ?: gpu->fd;
}

static struct tmi_gem_handle *find_handle(const struct tm_gpu *gpu, uint32_t number)
{
	for (size_t i = 0; i < gpu->handle_count; i++)
		if (gpu->handles[i].number == number)
			return &gpu->handles[i];
	return NULL;
}

/* Room is made first, so that nothing fails once the kernel has made a handle. */
static int reserve_handle(struct tm_gpu *gpu)
{
	struct tmi_gem_handle *const handles =
		reallocarray(gpu->handles, gpu->handle_count + 1, sizeof(*handles));

	if (!handles)
		return tmi_fail_nomem();
	gpu->handles = handles;
	return 0;
}

static struct tmi_gem_handle *record_handle(struct tm_gpu *gpu, uint32_t number)
{
	struct tmi_gem_handle *handle = find_handle(gpu, number);

	if (!handle) {
		handle = &gpu->handles[gpu->handle_count++];
		*handle = (struct tmi_gem_handle){ .number = number };
	}
	return handle;
}

static void forget_handle(struct tm_gpu *gpu, struct tmi_gem_handle *handle)
{
	*handle = gpu->handles[--gpu->handle_count];
}

static uint64_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

/* The user closes handles without telling us, and the kernel gives their numbers out again. */
static void forget_if_closed(struct tm_gpu *gpu, uint64_t inode)
{
	for (size_t i = gpu->handle_count; i--;) {
		struct tmi_gem_handle *const handle = &gpu->handles[i];
		int fd = -1;

		if (handle->users_inode != inode || handle->imports)
			continue;
		if (drmPrimeHandleToFD(gpu->fd, handle->number, DRM_CLOEXEC | DRM_RDWR, &fd) ||
		    inode_of(fd) != inode)
			forget_handle(gpu, handle);
		if (fd >= 0)
			close(fd);
	}
}

static int import_dmabuf(struct tm_gpu *gpu, int fd, uint32_t *number)
{
	const uint64_t inode = inode_of(fd);
	struct tmi_gem_handle *handle;
	const int err = reserve_handle(gpu);

	if (err)
		return err;
	forget_if_closed(gpu, inode);
	if (drmPrimeFDToHandle(gpu->fd, fd, number))
		return tmi_fail_errno("the GPU cannot import this memory, "
				      "which may have to be writable or contiguous");
	handle = record_handle(gpu, *number);
	if (handle->users_inode != inode)
		handle->users_inode = 0;
	handle->imports++;
	return 0;
}

int tm_gpu_import(struct tm_gpu *gpu, struct tm_tensor *tensor, uint32_t *handle, uint64_t *offset)
{
	int fd, err = tmi_gpu_check_own(gpu) ?: tmi_tensor_check_own(tensor);

	if (!err)
		err = tm_tensor_export(tensor,
				       tm_tensor_is_constant(tensor) ? TM_READ : TM_READ_WRITE, &fd,
				       offset);
	if (err)
		return err;
	pthread_mutex_lock(&gpu->mutex);
	err = tmi_buffer_hand_over(tmi_tensor_buffer(tensor)) ?: import_dmabuf(gpu, fd, handle);
	pthread_mutex_unlock(&gpu->mutex);
	close(fd);
	return err;
}

int tm_gpu_release(struct tm_gpu *gpu, uint32_t number)
{
	struct tmi_gem_handle *handle;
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

/* Returns a dma-buf for a handle, and notes that it is not ours to close unless we made it. */
static int export_handle(struct tm_gpu *gpu, uint32_t number)
{
	struct tmi_gem_handle *handle;
	int fd, err = reserve_handle(gpu);

	if (err)
		return err;
	if (drmPrimeHandleToFD(gpu->fd, number, DRM_CLOEXEC | DRM_RDWR, &fd))
		return tmi_fail_errno("the GPU cannot export handle %u", number);
	handle = record_handle(gpu, number);
	if (!handle->imports)
		handle->users_inode = inode_of(fd);
	return fd;
}

int tm_tensor_from_gpu(struct tm_gpu *gpu, uint32_t handle, uint64_t modifier,
		       const struct tm_desc *desc, struct tm_tensor **out)
{
	int fd, err = tmi_gpu_check_own(gpu) ?: tmi_drm_check_modifier(modifier);

	if (err)
		return err;
	pthread_mutex_lock(&gpu->mutex);
	fd = export_handle(gpu, handle);
	pthread_mutex_unlock(&gpu->mutex);
	if (fd < 0)
		return fd;
	err = tm_tensor_from_dmabuf(fd, desc, out);
	close(fd);
	return err;
}
