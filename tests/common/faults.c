// SPDX-License-Identifier: GPL-2.0-only
/*
 * The linker puts each wrapper here in place of the real function. tests/rig/imports.sh fails if
 * libtm makes a call that can fail and has none.
 */
#include <errno.h>
#include <glob.h>
#include <jansson.h>
#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <xf86drm.h>
#include <xf86drmMode.h>

#include "tests/common/faults.h"
#include "uapi/tm.h"

static atomic_bool armed, lasting;
static atomic_long countdown;
static const char *_Atomic first_struck;
static __thread int pauses;
static __thread const char *last_call;

void faults_arm(long calls, bool from_there_on)
{
	/* These are the wrapped ones, so jansson fails from the inside. */
	json_set_alloc_funcs(malloc, free);
	first_struck = NULL;
	countdown = calls;
	lasting = from_there_on;
	armed = true;
}

void faults_disarm(void)
{
	armed = false;
}

const char *faults_struck(void)
{
	return first_struck;
}

void faults_pause(void)
{
	pauses++;
}

void faults_resume(void)
{
	pauses--;
}

static bool strikes(const char *name)
{
	long left;

	if (!armed || pauses)
		return false;
	last_call = name;
	left = countdown--;
	if (left > 0 || (left < 0 && !lasting))
		return false;
	atomic_compare_exchange_strong(&first_struck, &(const char *){ NULL }, name);
	errno = ENOMEM;
	return true;
}

#define FALLIBLE(type, name, failure, parameters, arguments)                 \
	type __real_##name parameters;                                       \
	type __wrap_##name parameters                                        \
	{                                                                    \
		return strikes(#name) ? (failure) : __real_##name arguments; \
	}

/* clang-format off */
FALLIBLE(void *, malloc, NULL, (size_t size), (size))
FALLIBLE(void *, calloc, NULL, (size_t count, size_t size), (count, size))
FALLIBLE(void *, realloc, NULL, (void *old, size_t size), (old, size))
FALLIBLE(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
FALLIBLE(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
FALLIBLE(char *, strdup, NULL, (const char *text), (text))
FALLIBLE(FILE *, open_memstream, NULL, (char **text, size_t *length), (text, length))
FALLIBLE(size_t, fwrite_unlocked, 0, (const void *data, size_t size, size_t count, FILE *stream), (data, size, count, stream))
FALLIBLE(void *, tsearch, NULL, (const void *key, void **root, __compar_fn_t compare), (key, root, compare))
FALLIBLE(int, glob64, (*paths = (glob_t){ 0 }, GLOB_NOSPACE), (const char *pattern, int flags, void *on_error, glob_t *paths), (pattern, flags, on_error, paths))

FALLIBLE(int, pthread_create, ENOMEM, (pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument), (thread, how, run, argument))
FALLIBLE(int, pthread_atfork, ENOMEM, (void (*before)(void), void (*parent)(void), void (*child)(void)), (before, parent, child))
FALLIBLE(int, pthread_key_create, ENOMEM, (pthread_key_t *key, void (*destroy)(void *)), (key, destroy))
FALLIBLE(int, pthread_setspecific, ENOMEM, (pthread_key_t key, const void *value), (key, value))
FALLIBLE(int, sched_getaffinity, -1, (pid_t pid, size_t size, cpu_set_t *cpus), (pid, size, cpus))
FALLIBLE(int, getrlimit64, -1, (int resource, struct rlimit *limit), (resource, limit))
FALLIBLE(int, getrusage, -1, (int who, struct rusage *usage), (who, usage))

FALLIBLE(void *, mmap64, MAP_FAILED, (void *at, size_t size, int protection, int flags, int fd, off_t offset), (at, size, protection, flags, fd, offset))
FALLIBLE(int, madvise, -1, (void *at, size_t size, int advice), (at, size, advice))
FALLIBLE(int, mincore, -1, (void *at, size_t size, unsigned char *pages), (at, size, pages))
FALLIBLE(int, memfd_create, -1, (const char *name, unsigned int flags), (name, flags))

FALLIBLE(int, open64, -1, (const char *path, int flags, mode_t mode), (path, flags, mode))
FALLIBLE(int, openat64, -1, (int folder, const char *path, int flags, mode_t mode), (folder, path, flags, mode))
FALLIBLE(int, access, -1, (const char *path, int mode), (path, mode))
FALLIBLE(int, faccessat, -1, (int folder, const char *path, int mode, int flags), (folder, path, mode, flags))
FALLIBLE(int, stat64, -1, (const char *path, struct stat *status), (path, status))
FALLIBLE(int, fstat64, -1, (int fd, struct stat *status), (fd, status))
FALLIBLE(int, fstatfs64, -1, (int fd, struct statfs *status), (fd, status))
FALLIBLE(int, statx, -1, (int folder, const char *path, int flags, unsigned int mask, struct statx *status), (folder, path, flags, mask, status))
FALLIBLE(ssize_t, readlinkat, -1, (int folder, const char *path, char *target, size_t size), (folder, path, target, size))
FALLIBLE(int, linkat, -1, (int from, const char *old, int to, const char *new, int flags), (from, old, to, new, flags))
FALLIBLE(int, renameat, -1, (int from, const char *old, int to, const char *new), (from, old, to, new))
FALLIBLE(int, fchmod, -1, (int fd, mode_t mode), (fd, mode))
FALLIBLE(int, fchown, -1, (int fd, uid_t user, gid_t group), (fd, user, group))
FALLIBLE(int, fsync, -1, (int fd), (fd))
FALLIBLE(int, mprotect, -1, (void *at, size_t size, int protection), (at, size, protection))
FALLIBLE(int, ftruncate64, -1, (int fd, off_t size), (fd, size))
FALLIBLE(int, fallocate64, -1, (int fd, int mode, off_t offset, off_t size), (fd, mode, offset, size))
FALLIBLE(off_t, lseek64, -1, (int fd, off_t offset, int whence), (fd, offset, whence))
FALLIBLE(int, fcntl64, -1, (int fd, int command, long argument), (fd, command, argument))
FALLIBLE(ssize_t, write, -1, (int fd, const void *data, size_t size), (fd, data, size))
FALLIBLE(ssize_t, pread64, -1, (int fd, void *data, size_t size, off_t offset), (fd, data, size, offset))
FALLIBLE(ssize_t, pwrite64, -1, (int fd, const void *data, size_t size, off_t offset), (fd, data, size, offset))
FALLIBLE(ssize_t, preadv64, -1, (int fd, const struct iovec *parts, int count, off_t offset), (fd, parts, count, offset))
FALLIBLE(ssize_t, pwritev64, -1, (int fd, const struct iovec *parts, int count, off_t offset), (fd, parts, count, offset))
FALLIBLE(ssize_t, preadv64v2, -1, (int fd, const struct iovec *parts, int count, off_t offset, int flags), (fd, parts, count, offset, flags))

FALLIBLE(int, poll, -1, (struct pollfd *fds, nfds_t count, int timeout), (fds, count, timeout))
FALLIBLE(int, epoll_create1, -1, (int flags), (flags))
FALLIBLE(int, epoll_ctl, -1, (int epoll, int operation, int fd, struct epoll_event *event), (epoll, operation, fd, event))
FALLIBLE(int, epoll_wait, -1, (int epoll, struct epoll_event *events, int count, int timeout), (epoll, events, count, timeout))
FALLIBLE(int, eventfd, -1, (unsigned int count, int flags), (count, flags))
FALLIBLE(int, timerfd_create, -1, (int clock, int flags), (clock, flags))
FALLIBLE(int, getsockopt, -1, (int fd, int level, int name, void *value, socklen_t *size), (fd, level, name, value, size))
FALLIBLE(int, setsockopt, -1, (int fd, int level, int name, const void *value, socklen_t size), (fd, level, name, value, size))
FALLIBLE(ssize_t, send, -1, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags))
FALLIBLE(ssize_t, recv, -1, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
FALLIBLE(ssize_t, sendmsg, -1, (int fd, const struct msghdr *message, int flags), (fd, message, flags))
FALLIBLE(ssize_t, recvmsg, -1, (int fd, struct msghdr *message, int flags), (fd, message, flags))

FALLIBLE(int, io_uring_queue_init, -ENOMEM, (unsigned int depth, struct io_uring *ring, unsigned int flags), (depth, ring, flags))
FALLIBLE(int, io_uring_register_buffers, -ENOMEM, (struct io_uring *ring, const struct iovec *buffers, unsigned int count), (ring, buffers, count))
FALLIBLE(int, io_uring_submit_and_wait, -ENOMEM, (struct io_uring *ring, unsigned int count), (ring, count))

FALLIBLE(int, drmIoctl, -1, (int fd, unsigned long command, void *argument), (fd, command, argument))
FALLIBLE(int, drmGetCap, -1, (int fd, uint64_t which, uint64_t *value), (fd, which, value))
FALLIBLE(int, drmSetClientCap, -1, (int fd, uint64_t which, uint64_t value), (fd, which, value))
FALLIBLE(char *, drmGetFormatModifierName, NULL, (uint64_t modifier), (modifier))
FALLIBLE(char *, drmGetFormatModifierVendor, NULL, (uint64_t modifier), (modifier))
FALLIBLE(int, drmHandleEvent, -1, (int fd, drmEventContext *events), (fd, events))
FALLIBLE(int, drmPrimeFDToHandle, -1, (int fd, int dmabuf, uint32_t *handle), (fd, dmabuf, handle))
FALLIBLE(int, drmPrimeHandleToFD, -1, (int fd, uint32_t handle, uint32_t flags, int *dmabuf), (fd, handle, flags, dmabuf))
FALLIBLE(int, drmModeAddFB2WithModifiers, -ENOMEM, (int fd, uint32_t width, uint32_t height, uint32_t format, const uint32_t *handles, const uint32_t *pitches, const uint32_t *offsets, const uint64_t *modifiers, uint32_t *id, uint32_t flags), (fd, width, height, format, handles, pitches, offsets, modifiers, id, flags))
FALLIBLE(void *, drmModeAtomicAlloc, NULL, (void), ())
FALLIBLE(int, drmModeAtomicAddProperty, -ENOMEM, (drmModeAtomicReq *request, uint32_t object, uint32_t property, uint64_t value), (request, object, property, value))
FALLIBLE(int, drmModeAtomicCommit, -ENOMEM, (int fd, drmModeAtomicReq *request, uint32_t flags, void *context), (fd, request, flags, context))
FALLIBLE(int, drmModeCreatePropertyBlob, -ENOMEM, (int fd, const void *data, size_t size, uint32_t *id), (fd, data, size, id))
FALLIBLE(uint32_t, drmModeConnectorGetPossibleCrtcs, 0, (int fd, const drmModeConnector *connector), (fd, connector))
FALLIBLE(void *, drmModeGetResources, NULL, (int fd), (fd))
FALLIBLE(void *, drmModeGetPlaneResources, NULL, (int fd), (fd))
FALLIBLE(void *, drmModeGetConnector, NULL, (int fd, uint32_t id), (fd, id))
FALLIBLE(void *, drmModeGetPlane, NULL, (int fd, uint32_t id), (fd, id))
FALLIBLE(void *, drmModeObjectGetProperties, NULL, (int fd, uint32_t id, uint32_t type), (fd, id, type))
/* clang-format on */

int __wrap_asprintf(char **text, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = strikes("asprintf") ? -1 : vasprintf(text, format, arguments);
	va_end(arguments);
	return length;
}

long __real_syscall(long number, ...);

/* A futex in memory that is mapped cannot fail. */
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	return number != SYS_futex && strikes("syscall") ? -1 :
							   __real_syscall(number, a, b, c, d, e, f);
}

int __real_ioctl(int fd, unsigned long command, void *argument);

/* Unmapping allocates nothing. Memory that stayed mapped would rightly be quarantined. */
int __wrap_ioctl(int fd, unsigned long command, void *argument)
{
	return command != TM_IOC_UNMAP && strikes("ioctl") ? -1 :
							     __real_ioctl(fd, command, argument);
}

void *__real_drmModeGetProperty(int fd, uint32_t id);

/* A search by name calls it for each property in turn. The first stands for the rest. */
void *__wrap_drmModeGetProperty(int fd, uint32_t id)
{
	static const char name[] = "drmModeGetProperty";

	return last_call != name && strikes(name) ? NULL : __real_drmModeGetProperty(fd, id);
}
