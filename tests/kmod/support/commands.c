// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>

#include "commands.h"

int scene_create(struct scene *scene)
{
	struct raw_mapping mapping;
	struct tm_ioc_export export =
		ARG(export, .size = 2 * PAGE, .blob = USER_POINTER("blob"), .blob_size = 4);
	int tm = raw_open(), arena = raw_arena(tm, SCENE_PAGES * PAGE, 0);
	int device = raw_open_edu(tm, 0, 32);
	int err = raw_commit(arena, 0, SCENE_PAGES / 2 * PAGE, NULL) ?:
			  raw_call(arena, TM_IOC_EXPORT, &export)    ?:
			  raw_map(device, arena, 0, 2 * PAGE, 0, &mapping);

	if (err)
		return err;
	*scene = (struct scene){ .files = { tm, arena, device },
				 .dmabuf = export.fd,
				 .gpu = gpu_open(),
				 .handle = mapping.handle };
	scene->foreign = gpu_export_new(scene->gpu, 2);
	return scene->foreign < 0 ? scene->foreign : 0;
}

void scene_destroy(struct scene *scene)
{
	raw_unmap(scene->files[DEVICE], scene->handle);
	close(scene->dmabuf);
	close(scene->foreign);
	close(scene->gpu);
	for (int kind = 0; kind < FILE_KINDS; kind++)
		close(scene->files[kind]);
}

#define FILL(function, type, ...)                                                    \
	static void function(__attribute__((unused)) struct scene *scene, void *arg) \
	{                                                                            \
		memcpy(arg, &ARG(type, __VA_ARGS__), sizeof(struct tm_ioc_##type));  \
	}
#define SCRATCH USER_POINTER(scene->scratch)
#define TO_SCRATCH .segments = SCRATCH, .segment_count = 4

/* The last `count` of two alike. */
static uintptr_t sync_ranges(struct scene *scene, uint32_t target, uint32_t count)
{
	scene->ranges[0] = scene->ranges[1] =
		(struct tm_ioc_sync_range){ target, READ_WRITE, 64, PAGE };
	return USER_POINTER(&scene->ranges[2 - count]);
}

FILL(fill_ordinary, arena_create, .size = MIB)
FILL(fill_contiguous, arena_create, .size = 3 * PAGE, .flags = TM_ARENA_CONTIGUOUS)
FILL(fill_uncached, arena_create, .size = 3 * PAGE, .flags = TM_ARENA_WRITE_COMBINE)
FILL(fill_aligned, arena_create, .size = 3 * PAGE, .alignment = 16 * PAGE, .address_bits = 32,
     .flags = TM_ARENA_CONTIGUOUS | TM_ARENA_WRITE_COMBINE)
FILL(fill_buf_info, buf_info, .fd = scene->dmabuf, .blob = SCRATCH, .blob_size = 64)
/* The module allocates only for more than one range. */
#define FILL_SYNC(name, target, n) \
	FILL(name, sync, .count = (n), .ranges = sync_ranges(scene, target, n))
FILL_SYNC(fill_buf_sync, scene->dmabuf, 1)
FILL_SYNC(fill_buf_syncs, scene->dmabuf, 2)
FILL_SYNC(fill_foreign_sync, scene->foreign, 1)
FILL_SYNC(fill_arena_sync, 0, 1)
FILL_SYNC(fill_arena_syncs, 0, 2)
FILL_SYNC(fill_device_sync, scene->handle, 1)
FILL_SYNC(fill_device_syncs, scene->handle, 2)
FILL(fill_commit, commit, .offset = 70 * PAGE, .size = 81 * PAGE)
FILL(fill_blocks, commit, .flags = TM_COMMIT_BLOCKS, .offset = 70 * PAGE, .size = 81 * PAGE)
FILL(fill_range, range, .offset = 8 * PAGE, .size = 2 * PAGE)
FILL(fill_export, export, .offset = 60 * PAGE, .size = 9 * PAGE, .blob = SCRATCH, .blob_size = 9)
FILL(fill_twin, export, .flags = TM_EXPORT_READ_ONLY, .size = 2 * PAGE)
FILL(fill_map_arena, map, .fd = scene->files[ARENA], .offset = 4 * PAGE, .size = PAGE, TO_SCRATCH)
FILL(fill_map_export, map, .fd = scene->dmabuf, .offset = PAGE, .size = PAGE, TO_SCRATCH)
FILL(fill_map_foreign, map, .fd = scene->foreign, .size = 2 * PAGE, TO_SCRATCH)
FILL(fill_segments, segments, .handle = scene->handle, TO_SCRATCH)
FILL(fill_unmap, unmap, .handle = scene->handle)

static void fill_device_open(__attribute__((unused)) struct scene *scene, void *arg)
{
	char *name = (char *)arg + offsetof(struct tm_ioc_device_open, name);

	snprintf(name, TM_IOC_NAME_SIZE, "%s", getenv("TM_TEST_EDU"));
}

#define AT(type, field) offsetof(struct tm_ioc_##type, field)
#define COMMAND(file, number, type, fill, ...)                                          \
	{                                                                               \
#number " " #fill, file, TM_IOC_##number, sizeof(struct tm_ioc_##type), \
			{ __VA_ARGS__ }, fill                                           \
	}
#define CREATE(fill)                                                                         \
	COMMAND(CONTROL, ARENA_CREATE, arena_create, fill, .flags = AT(arena_create, flags), \
		.name = AT(arena_create, region), .new_fd = AT(arena_create, fd))
#define SYNC(file, number, fill) COMMAND(file, number, sync, fill, .pointer = AT(sync, ranges))
#define ON_RANGE(number, type, fill, ...)                                                        \
	COMMAND(ARENA, number, type, fill, .flags = AT(type, flags), .offset = AT(type, offset), \
		__VA_ARGS__)
#define MAP(fill)                                                                   \
	COMMAND(DEVICE, MAP, map, fill, .flags = AT(map, flags), .fd = AT(map, fd), \
		.pointer = AT(map, segments), .offset = AT(map, offset),            \
		.new_handle = AT(map, handle))

const struct command commands[] = {
	COMMAND(CONTROL, INFO, info, NULL, 0),
	COMMAND(CONTROL, USAGE, usage, NULL, 0),
	COMMAND(CONTROL, REGION, region, NULL, .reserved = AT(region, reserved)),
	CREATE(fill_ordinary),
	CREATE(fill_contiguous),
	CREATE(fill_uncached),
	CREATE(fill_aligned),
	COMMAND(CONTROL, BUF_INFO, buf_info, fill_buf_info, .fd = AT(buf_info, fd),
		.pointer = AT(buf_info, blob)),
	SYNC(CONTROL, CPU_SYNC, fill_buf_sync),
	SYNC(CONTROL, CPU_SYNC, fill_buf_syncs),
	SYNC(CONTROL, CPU_SYNC, fill_foreign_sync),
	COMMAND(CONTROL, DEVICE_OPEN, device_open, fill_device_open,
		.flags = AT(device_open, flags), .reserved = AT(device_open, reserved),
		.name = AT(device_open, name), .new_fd = AT(device_open, fd)),
	COMMAND(CONTROL, QUARANTINE_RELEASE, quarantine_release, NULL,
		.reserved = AT(quarantine_release, reserved), .name = AT(quarantine_release, name)),
	ON_RANGE(COMMIT, commit, fill_commit),
	ON_RANGE(COMMIT, commit, fill_blocks),
	ON_RANGE(DECOMMIT, range, fill_range),
	ON_RANGE(RECLAIM, range, fill_range),
	ON_RANGE(EXPORT, export, fill_export, .pointer = AT(export, blob),
		 .new_fd = AT(export, fd)),
	ON_RANGE(EXPORT, export, fill_twin, .new_fd = AT(export, fd)),
	SYNC(ARENA, CPU_SYNC, fill_arena_sync),
	SYNC(ARENA, CPU_SYNC, fill_arena_syncs),
	MAP(fill_map_arena),
	MAP(fill_map_export),
	MAP(fill_map_foreign),
	COMMAND(DEVICE, SEGMENTS, segments, fill_segments, .handle = AT(segments, handle),
		.reserved = AT(segments, reserved), .pointer = AT(segments, segments)),
	COMMAND(DEVICE, UNMAP, unmap, fill_unmap, .handle = AT(unmap, handle)),
	SYNC(DEVICE, DEVICE_SYNC, fill_device_sync),
	SYNC(DEVICE, DEVICE_SYNC, fill_device_syncs),
	COMMAND(DEVICE, DEVICE_INFO, device_info, NULL, 0),
};

const size_t command_count = COUNT_OF(commands);

union argument command_argument(const struct command *command, struct scene *scene)
{
	union argument arg = { .bytes = {} };

	if (command->fill)
		command->fill(scene, &arg);
	arg.struct_size = command->size;
	return arg;
}

int command_run(const struct command *command, struct scene *scene, void *arg)
{
	return raw_call(scene->files[command->file], command->number, arg);
}

void command_undo(const struct command *command, struct scene *scene, const union argument *arg)
{
	if (command->at.new_fd)
		close((int)arg->u32[command->at.new_fd / 4]);
	if (command->at.new_handle)
		raw_unmap(scene->files[DEVICE], arg->u32[command->at.new_handle / 4]);
}
