// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/common/random.h"
#include "tests/common/scratch.h"

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	abort();
}

void scratch_create(struct scratch *scratch)
{
	snprintf(scratch->folder, sizeof(scratch->folder), "%s/tm-XXXXXX",
		 getenv("TM_TEST_DISK") ?: "/var/tmp");
	require(mkdtemp(scratch->folder), scratch->folder);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

void scratch_remove(const struct scratch *scratch)
{
	require(!nftw(scratch->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), scratch->folder);
}

struct scratch_path scratch_path(const struct scratch *scratch, const char *name)
{
	struct scratch_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", scratch->folder, name);
	return path;
}

size_t scratch_count_files(const struct scratch *scratch)
{
	DIR *const folder = opendir(scratch->folder);
	size_t count = 0;

	require(folder, scratch->folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count - 2;
}

uint8_t *random_bytes(size_t size, uint64_t seed)
{
	uint64_t *const words = calloc(size / 8 + 1, 8);

	require(words, "calloc");
	for (size_t i = 0; i <= size / 8; i++)
		words[i] = random_next(&seed);
	return (uint8_t *)words;
}

void write_file(const char *path, const void *data, size_t size)
{
	FILE *const file = fopen(path, "we");

	require(file && fwrite(data, 1, size, file) == size && !fclose(file), path);
}

static void *map_file(const char *path, size_t *size)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	void *data;

	require(fd >= 0 && !fstat(fd, &status), path);
	*size = (size_t)status.st_size;
	data = mmap(NULL, *size + 1, PROT_READ, MAP_SHARED, fd, 0);
	require(data != MAP_FAILED, path);
	close(fd);
	return data;
}

bool file_holds(const char *path, const void *data, size_t size)
{
	size_t found;
	void *const contents = map_file(path, &found);
	const bool same = found == size && !memcmp(contents, data, size);

	munmap(contents, found + 1);
	return same;
}

bool file_allows_direct(const char *path)
{
	struct statx status;

	return !statx(AT_FDCWD, path, 0, STATX_DIOALIGN, &status) &&
	       status.stx_mask & STATX_DIOALIGN && status.stx_dio_mem_align;
}

void evict_file(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	require(fd >= 0 && !fdatasync(fd) && !posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), path);
	close(fd);
}

size_t count_cached_bytes(const char *path)
{
	const size_t page = (size_t)getpagesize();
	size_t size, cached = 0;
	void *const contents = map_file(path, &size);
	unsigned char *const resident = malloc(size / page + 1);

	require(resident && !mincore(contents, size, resident), path);
	for (size_t i = 0; i < howmany(size, page); i++)
		cached += resident[i] & 1 ? page : 0;
	free(resident);
	munmap(contents, size + 1);
	return cached;
}
