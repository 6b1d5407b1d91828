/* SPDX-License-Identifier: GPL-2.0-only */
/* Every command with a valid argument and the layout of its struct, for tests that try them all. */
#ifndef TESTS_KMOD_COMMANDS_H
#define TESTS_KMOD_COMMANDS_H

#include "guest.h"

enum file_kind {
	CONTROL,
	ARENA,
	DEVICE,
	FILE_KINDS
};

/* The arena's first half is committed; its first two pages are exported, and mapped for edu. */
#define SCENE_PAGES 160

struct scene {
	int files[FILE_KINDS];
	int dmabuf, gpu, foreign;
	uint32_t handle;
	struct tm_ioc_sync_range ranges[2];
	uint64_t scratch[2 * 4096]; /* room for any blob, and the segments of 4,096 pages */
};

int scene_create(struct scene *scene);
void scene_destroy(struct scene *scene);

/* Where a field of each kind is in a struct; 0 if it has none. */
struct layout {
	uint8_t flags, reserved, fd, handle, pointer, offset, name, new_fd, new_handle;
};

struct command {
	const char *name;
	enum file_kind file;
	unsigned int number;
	uint32_t size;
	struct layout at; /* a range's size follows its offset */
	void (*fill)(struct scene *scene, void *arg);
};

extern const struct command commands[];
extern const size_t command_count;

/* Room for any command's struct, and for its future. */
union argument {
	uint32_t struct_size;
	uint32_t u32[64];
	uint64_t u64[32];
	uint8_t bytes[256];
};

union argument command_argument(const struct command *command, struct scene *scene);
int command_run(const struct command *command, struct scene *scene, void *arg);

/* Closes the fd, or unmaps the handle, that a successful call gave. */
void command_undo(const struct command *command, struct scene *scene, const union argument *arg);

#endif
