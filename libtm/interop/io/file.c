// SPDX-License-Identifier: MIT
/* An open file: one fd through the page cache, and one past it. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/interop/io/file.h"

/* Serves every common disk, where the kernel does not say what it needs. */
#define USUAL_ALIGNMENT 4096
#define MAX_ALIGNMENT (64 << 10)

#ifdef STATX_DIOALIGN
#define WANTED_STATUS (STATX_TYPE | STATX_SIZE | STATX_DIOALIGN)
#else
#define WANTED_STATUS (STATX_TYPE | STATX_SIZE)
#endif

int tmi_file_check_regular(const char *name, unsigned int mode)
{
	if (S_ISDIR(mode))
		return tmi_fail(EISDIR, "%s is a folder", name);
	return S_ISREG(mode) ? 0 : tmi_fail(EINVAL, "%s is not a regular file", name);
}

/* A duplicate would share its flags with the original. */
static int reopen(const struct tm_file *file, int fd, int flags)
{
	return open(tmi_fd_path(fd).text, flags | file->sync_flags | O_CLOEXEC);
}

/* False if the kernel says that there is no direct I/O, or wants more than staging can give. */
static bool read_direct_alignment(struct tm_file *file, const struct statx *status)
{
	file->memory_alignment = file->offset_alignment = USUAL_ALIGNMENT;
#ifdef STATX_DIOALIGN
	if (status->stx_mask & STATX_DIOALIGN) {
		file->memory_alignment = status->stx_dio_mem_align;
		file->offset_alignment = status->stx_dio_offset_align;
	}
#else
	(void)status;
#endif
	return is_power_of_two(file->memory_alignment) && is_power_of_two(file->offset_alignment) &&
	       (file->memory_alignment | file->offset_alignment) < 2 * MAX_ALIGNMENT;
}

bool tmi_file_open_direct(struct tm_file *file)
{
	const int access = !file->writable ? O_RDONLY : file->readable ? O_RDWR : O_WRONLY;
	int untried = TMI_DIRECT_UNTRIED, fd = TMI_NO_DIRECT;
	struct statfs system;

	if (file->direct_fd != untried)
		return file->direct_fd >= 0;
	/* tmpfs accepts O_DIRECT, and copies all the same. */
	if (!fstatfs(file->fd, &system) && system.f_type != TMPFS_MAGIC)
		fd = reopen(file, file->fd, access | O_DIRECT);
	if (!atomic_compare_exchange_strong(&file->direct_fd, &untried, fd) && fd >= 0)
		close(fd);
	return file->direct_fd >= 0;
}

static int adopt(struct tm_file *file, int fd, int access)
{
	struct statx status;
	int err;

	file->fd = fd;
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, WANTED_STATUS, &status))
		return tmi_fail_errno("cannot open %s", file->name);
	err = tmi_file_check_regular(file->name, status.stx_mode);
	if (err)
		return err;
	file->size = status.stx_size;
	file->readable = access != O_WRONLY;
	file->writable = access != O_RDONLY;
	if ((file->writable || file->size >= TMI_DIRECT_MIN) &&
	    read_direct_alignment(file, &status))
		file->direct_fd = TMI_DIRECT_UNTRIED;
	return 0;
}

static struct tm_file *new_file(const char *name)
{
	const size_t name_size = strlen(name) + 1;
	struct tm_file *const file = malloc(sizeof(*file) + name_size);

	if (!file)
		return NULL;
	*file = (struct tm_file){
		.references = 1, .fd = -1, .direct_fd = TMI_NO_DIRECT, .replacement.folder = -1
	};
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
	/* O_NONBLOCK keeps a FIFO from hanging us, but a lease, as a file server takes, needs a wait. */
	fd = open(path, access | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0 && errno == EWOULDBLOCK)
		fd = (int)TEMP_FAILURE_RETRY(open(path, access | O_CLOEXEC | O_NOCTTY));
	return publish(adopt(file, fd, access), file, out);
}

int tm_file_from_fd(int fd, struct tm_file **out)
{
	const int flags = fcntl(fd, F_GETFL), access = flags & O_ACCMODE;
	struct tm_file *file;
	char name[16];

	if (flags < 0 && errno != EBADF)
		return tmi_fail_errno("cannot use fd %d", fd);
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
	file->sync_flags = flags & (O_SYNC | O_DSYNC);
	fd = flags & O_DIRECT ? reopen(file, fd, access | O_NONBLOCK) :
				fcntl(fd, F_DUPFD_CLOEXEC, 0);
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
	tmi_file_close_window(file);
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
