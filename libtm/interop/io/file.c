// SPDX-License-Identifier: MIT
/* An open file: one fd through the page cache, and one past it. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/interop/io/file.h"

/* Serves every common disk, where the kernel does not say what it needs. */
#define USUAL_ALIGNMENT 4096
#define MAX_ALIGNMENT (64 << 10)

int tmi_file_check_regular(const char *name, unsigned int mode)
{
	if (S_ISDIR(mode))
		return tmi_fail(EISDIR, "%s is a folder", name);
	return S_ISREG(mode) ? 0 : tmi_fail(EINVAL, "%s is not a regular file", name);
}

/* A duplicate would share its flags with the original. */
static int reopen(int fd, int flags)
{
	return open(tmi_fd_path(fd).text, flags | O_CLOEXEC);
}

static bool find_direct_alignment(struct tm_file *file)
{
	struct statfs system;
#ifdef STATX_DIOALIGN
	struct statx status;

	if (!statx(file->fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) &&
	    status.stx_mask & STATX_DIOALIGN) {
		file->memory_alignment = status.stx_dio_mem_align;
		file->offset_alignment = status.stx_dio_offset_align;
		return is_power_of_two(file->memory_alignment) &&
		       is_power_of_two(file->offset_alignment) &&
		       (file->memory_alignment | file->offset_alignment) < 2 * MAX_ALIGNMENT;
	}
#endif
	file->memory_alignment = file->offset_alignment = USUAL_ALIGNMENT;
	/* tmpfs accepts O_DIRECT, and copies all the same. */
	return !fstatfs(file->fd, &system) && system.f_type != TMPFS_MAGIC;
}

static int adopt(struct tm_file *file, int fd, int access)
{
	struct stat status;
	int err;

	file->fd = fd;
	if (fd < 0 || fstat(fd, &status))
		return tmi_fail_errno("cannot open %s", file->name);
	err = tmi_file_check_regular(file->name, status.st_mode);
	if (err)
		return err;
	file->size = (uint64_t)status.st_size;
	file->readable = access != O_WRONLY;
	file->writable = access != O_RDONLY;
	if ((file->writable || file->size >= TMI_DIRECT_MIN) && find_direct_alignment(file))
		file->direct_fd = reopen(fd, access | O_DIRECT);
	if (file->direct_fd >= 0 && file->readable)
		tmi_file_open_window(file);
	return 0;
}

static struct tm_file *new_file(const char *name)
{
	const size_t name_size = strlen(name) + 1;
	struct tm_file *const file = calloc(1, sizeof(*file) + name_size);

	if (!file)
		return NULL;
	atomic_init(&file->references, 1);
	file->fd = file->direct_fd = file->replacement.folder = -1;
	memcpy(file->name, name, name_size);
	return file;
}

static int publish(int err, struct tm_file *file, struct tm_file **out)
{
	if (err)
		tm_file_close(file);
	else
		*out = file;
	return err;
}

int tm_file_open(const char *path, enum tm_file_mode mode, struct tm_file **out)
{
	const int access = mode == TM_FILE_READ ? O_RDONLY : O_RDWR;
	struct tm_file *file;
	int fd;

	if (!path || !out)
		return tmi_fail(EINVAL, "%s is NULL", path ? "`out`" : "the path");
	if ((unsigned int)mode > TM_FILE_REPLACE)
		return tmi_fail(EINVAL, "%d is no file mode", (int)mode);
	file = new_file(path);
	if (!file)
		return tmi_fail_nomem();
	if (mode == TM_FILE_REPLACE) {
		fd = tmi_replacement_begin(&file->replacement, path);
		return publish(fd < 0 ? fd : adopt(file, fd, access), file, out);
	}
	/* O_NONBLOCK means nothing to a regular file, and keeps a FIFO from hanging us. */
	fd = open(path, access | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	return publish(adopt(file, fd, access), file, out);
}

int tm_file_from_fd(int fd, struct tm_file **out)
{
	const int flags = fcntl(fd, F_GETFL), access = flags & O_ACCMODE;
	struct tm_file *file;
	char name[16];

	if (flags < 0 || flags & O_PATH)
		return tmi_fail(EBADF, "fd %d is not open", fd);
	if (!out)
		return tmi_fail(EINVAL, "`out` is NULL");
	if (flags & O_APPEND && access != O_RDONLY)
		return tmi_fail(EINVAL, "fd %d has O_APPEND, so writes would miss their offsets",
				fd);
	snprintf(name, sizeof(name), "fd %d", fd);
	file = new_file(name);
	if (!file)
		return tmi_fail_nomem();
	fd = flags & O_DIRECT ? reopen(fd, access | O_NONBLOCK) : fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return publish(adopt(file, fd, access), file, out);
}

int tm_file_commit(struct tm_file *file)
{
	if (!file)
		return tmi_fail(EINVAL, "the file is NULL");
	if (file->writers)
		return tmi_fail(EBUSY, "a write to %s is still running", file->name);
	if (file->replacement.folder >= 0 && file->spoilt)
		return tmi_fail(EIO, "%s is not replaced, as a write did not finish", file->name);
	if (fsync(file->fd)) {
		/* The kernel reports lost data only once. */
		file->spoilt = true;
		return tmi_fail_errno("cannot write %s", file->name);
	}
	return file->replacement.folder < 0 ?
		       0 :
		       tmi_replacement_commit(&file->replacement, file->fd, file->name);
}

void tm_file_close(struct tm_file *file)
{
	if (!file || --file->references)
		return;
	if (file->window)
		munmap(file->window, file->window_size);
	if (file->direct_fd >= 0)
		close(file->direct_fd);
	if (file->fd >= 0)
		close(file->fd);
	tmi_replacement_end(&file->replacement);
	free(file);
}

int tm_file_fd(const struct tm_file *file)
{
	return file ? file->fd : tmi_fail(EINVAL, "the file is NULL");
}

int tmi_file_fail_ended(const struct tm_file *file, uint64_t end)
{
	return tmi_fail(ENODATA, "%s ends before byte %" PRIu64, file->name, end);
}

int tmi_file_check_end(const struct tm_file *file, uint64_t end)
{
	struct stat status;

	if (end <= file->size)
		return 0;
	if (fstat(file->fd, &status))
		return tmi_fail_errno("cannot read %s", file->name);
	return end <= (uint64_t)status.st_size ? 0 : tmi_file_fail_ended(file, end);
}

int tmi_file_move(struct tm_file *file, bool write, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		char *const next = (char *)data + done;
		const off_t at = (off_t)(offset + done);
		const ssize_t moved = write ? pwrite(file->fd, next, size - done, at) :
					      pread(file->fd, next, size - done, at);

		if (moved > 0)
			done += (size_t)moved;
		else if (!moved && !write)
			return tmi_file_fail_ended(file, offset + size);
		else if (!moved || errno != EINTR)
			return tmi_fail(moved ? errno : EIO, "cannot %s %s at byte %" PRIu64 ": %m",
					write ? "write" : "read", file->name, offset + done);
	}
	return 0;
}
