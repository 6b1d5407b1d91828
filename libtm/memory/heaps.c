// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libtm/system.h>

#include "libtm/base/error.h"
#include "libtm/base/util.h"
#include "libtm/memory/heaps.h"

#define HEAP_FOLDER "/dev/dma_heap/"

/* The kernel names a CMA heap after its area, and these are the names that it gives by default. */
static bool is_cma_name(const char *name)
{
	return strstr(name, "cma") || !strcmp(name, "reserved");
}

/* Vendors add heaps that the CPU reads slowly, or not at all. */
static bool is_special_name(const char *name)
{
	return strstr(name, "uncached") || strstr(name, "secure") || strstr(name, "protected");
}

/* The pointers, and then each heap with its name. */
static struct tm_heap_info **describe(char *const *paths, size_t count)
{
	struct named_heap {
		struct tm_heap_info info;
		char name[NAME_MAX + 1];
	} * heap;
	const size_t lead = (size_t)align_up((count + 1) * sizeof(void *), _Alignof(uint64_t));
	struct tm_heap_info **const list = malloc(lead + count * sizeof(*heap));

	if (!list)
		return NULL;
	heap = (void *)((char *)list + lead);
	for (size_t i = 0; i < count; i++, heap++) {
		const char *const name = paths[i] + strlen(HEAP_FOLDER);

		heap->info.name = memcpy(heap->name, name, strlen(name) + 1);
		heap->info.flags = is_cma_name(name) ? TM_MEMORY_CONTIGUOUS : 0;
		list[i] = &heap->info;
	}
	list[count] = NULL;
	return list;
}

int tm_system_heaps(struct tm_heap_info ***out)
{
	struct tm_heap_info **list = NULL;
	glob_t paths = { 0 };

	if (!out)
		return tmi_fail(EINVAL, "`out` is NULL");
	if (glob(HEAP_FOLDER "*", 0, NULL, &paths) != GLOB_NOSPACE)
		list = describe(paths.gl_pathv, paths.gl_pathc);
	globfree(&paths);
	if (!list)
		return tmi_fail_nomem();
	*out = list;
	return 0;
}

static int open_named(const char *name)
{
	char path[sizeof(HEAP_FOLDER) + NAME_MAX];
	int fd;

	if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX)
		return tmi_fail(EINVAL, "\"%s\" is not the name of a file in " HEAP_FOLDER, name);
	snprintf(path, sizeof(path), HEAP_FOLDER "%s", name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		return tmi_fail(ENOENT, "there is no %s: name a heap that is in that folder", path);
	if (fd < 0 && errno == EACCES)
		return tmi_fail(EACCES, "no permission to open %s: join the group that owns it",
				path);
	return fd < 0 ? tmi_fail_errno("cannot open %s", path) : fd;
}

static int open_cma(void)
{
	struct tm_heap_info **heaps, **heap;
	int result = tm_system_heaps(&heaps);

	if (result)
		return result;
	for (heap = heaps; *heap; heap++)
		if ((*heap)->flags & TM_MEMORY_CONTIGUOUS && !is_special_name((*heap)->name))
			break;
	if (*heap)
		result = open_named((*heap)->name);
	else
		result = tmi_fail(
			ENOTSUP,
			"contiguous memory needs the tm module or a CMA heap in " HEAP_FOLDER
			": load the module, or name this board's heap");
	free(heaps);
	return result;
}

int tmi_heap_node_open(const char *name, bool contiguous)
{
	if (!name)
		return contiguous ? open_cma() : open_named("system");
	if (contiguous && strstr(name, "system"))
		return tmi_fail(ENOTSUP, "the heap \"%s\" is not contiguous", name);
	return open_named(name);
}
