// SPDX-License-Identifier: GPL-2.0-only
/* Fails each allocation and user copy of each operation in turn. */
#include <stdio.h>

#include "support/commands.h"
#include "support/test.h"

#define FAULTS "/sys/kernel/debug/"

struct operation {
	const char *name;
	int (*run)(struct scene *scene, const struct operation *operation);
	const struct command *command;
};

static int fail_nth = -1;
static unsigned int nth;
static bool injected;

static void arm(void)
{
	char text[16];

	if (pwrite(fail_nth, text, sprintf(text, "%u", nth), 0) < 0)
		abort();
}

/* Passes `result` through. The read's own copy takes the fault if that is still to come. */
static int disarm(int result)
{
	char text[16] = "";

	injected = pread(fail_nth, text, sizeof(text), 0) > 0 && !strcmp(text, "0\n");
	while (pwrite(fail_nth, "0", 1, 0) < 0)
		if (errno != EFAULT)
			abort();
	return result;
}

#define FAULTED(call) (arm(), disarm(call))

static int run_command(struct scene *scene, const struct operation *operation)
{
	union argument arg = command_argument(operation->command, scene);
	int err = FAULTED(command_run(operation->command, scene, &arg));

	if (!err)
		command_undo(operation->command, scene, &arg);
	return err;
}

static int closed(int fd)
{
	return fd < 0 ? fd : close(fd);
}

static int map_and_commit(int fd, size_t size, bool commit)
{
	uint8_t *bytes = raw_mmap(fd, 0, size);
	int err = bytes ? 0 : -errno;

	if (bytes && commit)
		err = raw_commit(fd, 0, size / 2, bytes);
	/* Faults the page in. A failure is an error here, where a touch would wake the OOM killer. */
	if (bytes && commit && !err)
		err = madvise(bytes, PAGE, MADV_POPULATE_READ) ? -errno : 0;
	if (bytes)
		munmap(bytes, size);
	return err;
}

#define OPERATION(name)                                              \
	static int name(__attribute__((unused)) struct scene *scene, \
			__attribute__((unused)) const struct operation *operation)

OPERATION(open_node)
{
	return closed(FAULTED(raw_open()));
}

OPERATION(mmap_arena)
{
	return FAULTED(map_and_commit(scene->files[ARENA], SCENE_PAGES * PAGE, true));
}

OPERATION(mmap_fixed)
{
	int arena = raw_arena(scene->files[CONTROL], 2 * PAGE, TM_ARENA_CONTIGUOUS);
	int err = FAULTED(map_and_commit(arena, 2 * PAGE, false));

	close(arena);
	return err;
}

OPERATION(mmap_export)
{
	return FAULTED(map_and_commit(scene->dmabuf, 2 * PAGE, false));
}

/* Not through a camera: videobuf2 leaks its reference to the dma-buf when an attach fails. */
OPERATION(import)
{
	int gpu = gpu_open(), handle = FAULTED(gpu_import(gpu, scene->dmabuf));

	close(gpu);
	return handle < 0 ? handle : 0;
}

OPERATION(open_first_device)
{
	struct tm_ioc_device_open arg = ARG(device_open, .name = "vivid.0");

	return FAULTED(raw_call(scene->files[CONTROL], TM_IOC_DEVICE_OPEN, &arg)) ?: close(arg.fd);
}

static void sweep(struct __test_metadata *_metadata, const struct operation *operation)
{
	unsigned int failures = 0;
	struct scene scene;

	ASSERT_EQ(0, scene_create(&scene));
	for (nth = 1, injected = true; injected; nth++) {
		struct tm_ioc_usage before = raw_usage(scene.files[CONTROL], TM_USAGE_GLOBAL);
		int free_fd = lowest_free_fd(), err = operation->run(&scene, operation);
		struct tm_ioc_usage after = raw_usage(scene.files[CONTROL], TM_USAGE_GLOBAL);

		failures += !!err;
		ASSERT_TRUE(!err || injected || err == -ENOENT)
		TH_LOG("%s: %d", operation->name, err);
		ASSERT_TRUE(free_fd == lowest_free_fd() &&
			    (!err || !memcmp(&before, &after, sizeof(after))))
		TH_LOG("%s: fault %u left something behind", operation->name, nth);
		if (!err && injected) {
			scene_destroy(&scene);
			ASSERT_EQ(0, scene_create(&scene));
		}
	}
	scene_destroy(&scene);
	ASSERT_TRUE(raw_nothing_held()) TH_LOG("%s", operation->name);
	EXPECT_LT(0, failures) TH_LOG("%s never failed", operation->name);
}

static bool enable_faults(void)
{
	fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	return fail_nth >= 0 && !write_text(FAULTS "failslab/ignore-gfp-wait", "N") &&
	       !write_text(FAULTS "fail_page_alloc/ignore-gfp-wait", "N") &&
	       !write_text(FAULTS "fail_page_alloc/ignore-gfp-highmem", "N") &&
	       !write_text(FAULTS "fail_page_alloc/min-order", "0") &&
	       !write_text(FAULTS "failslab/verbose", "0") &&
	       !write_text(FAULTS "fail_page_alloc/verbose", "0") &&
	       !write_text(FAULTS "fail_usercopy/verbose", "0");
}

TEST_F(kmod, every_command)
{
	if (!enable_faults())
		SKIP(return, "needs fault injection");
	for (size_t i = 0; i < command_count; i++)
		sweep(_metadata,
		      &(struct operation){ commands[i].name, run_command, &commands[i] });
}

/* Not vmap: the dma-buf core warns whenever that fails. */
TEST_F(kmod, every_other_operation)
{
	const struct operation operations[] = {
		{ "open", open_node, NULL },
		{ "mmap of an arena", mmap_arena, NULL },
		{ "mmap of a fixed arena", mmap_fixed, NULL },
		{ "mmap of an export", mmap_export, NULL },
		{ "import by a GPU", import, NULL },
		{ "first open of a device", open_first_device, NULL },
	};

	if (!enable_faults())
		SKIP(return, "needs fault injection");
	for (size_t i = 0; i < COUNT_OF(operations); i++)
		sweep(_metadata, &operations[i]);
}

TEST_HARNESS_MAIN
