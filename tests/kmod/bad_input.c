// SPDX-License-Identifier: GPL-2.0-only
/* Every command gets the same bad input, gives its exact errno, and leaves nothing behind. */
#include "support/commands.h"
#include "support/test.h"

/* The layouts that 32-bit callers must share. */
_Static_assert(sizeof(struct tm_ioc_arena_create) == 96 && sizeof(struct tm_ioc_map) == 56 &&
		       sizeof(struct tm_ioc_export) == 40 &&
		       sizeof(struct tm_ioc_sync_range) == 24 &&
		       __alignof__(struct tm_ioc_segment) == 8,
	       "the layout of a struct has changed");

struct trial {
	struct __test_metadata *metadata;
	const struct command *command;
	struct scene scene;
	union argument arg;
};

/* Runs the command on `arg`, and then makes the trial's argument valid again. */
static void refused_at(struct trial *trial, void *arg, int error, const char *input)
{
	struct __test_metadata *_metadata = trial->metadata;
	int tm = trial->scene.files[CONTROL], fds = lowest_free_fd();
	struct tm_ioc_usage before = raw_usage(tm, TM_USAGE_GLOBAL), after;
	int result = command_run(trial->command, &trial->scene, arg);

	after = raw_usage(tm, TM_USAGE_GLOBAL);
	EXPECT_EQ(-error, result) TH_LOG("%s: %s", trial->command->name, input);
	EXPECT_TRUE(!memcmp(&before, &after, sizeof(after)) && fds == lowest_free_fd())
	TH_LOG("%s: %s left something behind", trial->command->name, input);
	trial->arg = command_argument(trial->command, &trial->scene);
}

#define REFUSED(error, change) ((change), refused_at(trial, &trial->arg, error, #change))
#define U32(field) trial->arg.u32[trial->command->at.field / 4]
#define U64(field) (&trial->arg.u64[trial->command->at.field / 8])

static void for_each_command(struct __test_metadata *_metadata, void (*try)(struct trial *trial))
{
	struct trial trial = { .metadata = _metadata };

	for (trial.command = commands; trial.command < commands + command_count; trial.command++) {
		ASSERT_EQ(0, scene_create(&trial.scene));
		trial.arg = command_argument(trial.command, &trial.scene);
		try(&trial);
		scene_destroy(&trial.scene);
	}
}

static int valid_result(const struct trial *trial)
{
	bool regions = raw_info(trial->scene.files[CONTROL]).region_count;

	return trial->command->number == TM_IOC_REGION && !regions ? -ENOENT : 0;
}

static void try_sizes(struct trial *trial)
{
	struct __test_metadata *_metadata = trial->metadata;
	uint32_t size = trial->command->size;

	REFUSED(EINVAL, trial->arg.struct_size = 0);
	REFUSED(EINVAL, trial->arg.struct_size = size - 1);
	REFUSED(E2BIG, trial->arg.struct_size = UINT32_MAX);
	REFUSED(E2BIG, trial->arg.bytes[(trial->arg.struct_size += 9) - 1] = 1);

	trial->arg.struct_size = size + 16;
	trial->arg.bytes[size + 16] = 0xaa;
	ASSERT_EQ(valid_result(trial), command_run(trial->command, &trial->scene, &trial->arg))
	TH_LOG("%s", trial->command->name);
	EXPECT_EQ(size + 16, trial->arg.struct_size);
	EXPECT_TRUE(is_all(trial->arg.bytes + size, 16, 0) && trial->arg.bytes[size + 16] == 0xaa);
	command_undo(trial->command, &trial->scene, &trial->arg);
}

static void try_fields(struct trial *trial)
{
	const struct layout *at = &trial->command->at;

	for (int bit = 2; at->flags && bit < 32; bit += 29)
		REFUSED(EOPNOTSUPP, U32(flags) |= 1U << bit);
	if (at->reserved)
		REFUSED(EINVAL, U32(reserved) = 1);
	if (at->name)
		REFUSED(EINVAL, memset(&U32(name), 'x', TM_IOC_NAME_SIZE));
	if (at->fd) {
		REFUSED(EBADF, U32(fd) = -1);
		REFUSED(EBADF, U32(fd) = 999);
		REFUSED(EINVAL, U32(fd) = trial->scene.files[DEVICE]);
	}
	if (at->handle) {
		REFUSED(ENOENT, U32(handle) = 0);
		REFUSED(ENOENT, U32(handle) = UINT32_MAX);
		raw_unmap(trial->scene.files[DEVICE], trial->scene.handle);
		REFUSED(ENOENT, U32(handle) = trial->scene.handle);
	}
}

static void try_ranges(struct trial *trial)
{
	if (!trial->command->at.offset)
		return;
	REFUSED(EINVAL, U64(offset)[0] += 1);
	REFUSED(EINVAL, U64(offset)[1] -= 1);
	REFUSED(EINVAL, U64(offset)[1] = 0);
	REFUSED(EINVAL, U64(offset)[0] = SCENE_PAGES * PAGE);
	REFUSED(EINVAL, U64(offset)[0] += 1ULL << 44);
	REFUSED(EINVAL, U64(offset)[1] += 1ULL << 63);
	REFUSED(EOVERFLOW, U64(offset)[0] = -(uint64_t)PAGE);
}

static void try_sync_ranges(struct trial *trial)
{
	struct tm_ioc_sync_range *range = &trial->scene.ranges[1];
	static const int bad_target[] = { [CONTROL] = EBADF, [ARENA] = EINVAL, [DEVICE] = ENOENT };

	if (trial->command->number != TM_IOC_CPU_SYNC &&
	    trial->command->number != TM_IOC_DEVICE_SYNC)
		return;
	REFUSED(EINVAL, trial->arg.u32[1] = 0);
	REFUSED(E2BIG, trial->arg.u32[1] = TM_IOC_SYNC_MAX + 1);
	REFUSED(EOPNOTSUPP, range->flags |= 1U << 4);
	REFUSED(EINVAL, range->flags = TM_SYNC_END);
	REFUSED(EINVAL, range->size = 0);
	REFUSED(EINVAL, range->offset = SCENE_PAGES * PAGE);
	REFUSED(EOVERFLOW, range->size = UINT64_MAX);
	REFUSED(bad_target[trial->command->file], range->target = 999);
}

static bool has_reply(const struct command *command)
{
	return command->file == ARENA ? command->number == TM_IOC_EXPORT :
					command->number != TM_IOC_CPU_SYNC &&
						command->number != TM_IOC_DEVICE_SYNC &&
						command->number != TM_IOC_UNMAP;
}

static void try_pointers(struct trial *trial)
{
	uint8_t *pages = mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *cut_short = pages + PAGE - 4;

	memcpy(pages, &trial->arg, sizeof(trial->arg));
	memcpy(cut_short, &trial->arg, 4);
	mprotect(pages, PAGE, PROT_READ);
	mprotect(pages + PAGE, PAGE, PROT_NONE);
	refused_at(trial, NULL, EFAULT, "NULL");
	refused_at(trial, cut_short, EFAULT, "a struct cut short");
	if (has_reply(trial->command) && !valid_result(trial))
		refused_at(trial, pages, EFAULT, "a read-only struct");
	if (trial->command->at.pointer) {
		REFUSED(EFAULT, *U64(pointer) = USER_POINTER(pages + PAGE));
		REFUSED(EFAULT, *U64(pointer) = -4096ULL);
	}
	munmap(pages, 2 * PAGE);
}

static void try_other_files(struct trial *trial)
{
	const struct command *right = trial->command;
	struct command wrong = *right;

	trial->command = &wrong;
	for (wrong.file = 0; wrong.file < FILE_KINDS; wrong.file++)
		if (right->number == TM_IOC_CPU_SYNC ? wrong.file == DEVICE :
						       wrong.file != right->file)
			refused_at(trial, &trial->arg, ENOTTY, "another kind of file");
	wrong.file = right->file;
	wrong.number |= 8 << _IOC_SIZESHIFT;
	refused_at(trial, &trial->arg, ENOTTY, "an unknown number");
	trial->command = right;
}

TEST_F(kmod, short_and_long_structs)
{
	for_each_command(_metadata, try_sizes);
}

TEST_F(kmod, flags_padding_names_fds_and_handles)
{
	for_each_command(_metadata, try_fields);
}

TEST_F(kmod, ranges)
{
	for_each_command(_metadata, try_ranges);
	for_each_command(_metadata, try_sync_ranges);
}

TEST_F(kmod, pointers)
{
	for_each_command(_metadata, try_pointers);
}

TEST_F(kmod, commands_of_other_files)
{
	for_each_command(_metadata, try_other_files);
}

#define CREATE(...) raw_create(self->tm, ARG(arena_create, __VA_ARGS__))
#define CONTIGUOUS .size = PAGE, .flags = TM_ARENA_CONTIGUOUS

TEST_F(kmod, fields_of_single_commands)
{
	EXPECT_EQ(-EINVAL, CREATE(.size = 0));
	EXPECT_EQ(-EINVAL, CREATE(.size = PAGE + 1));
	EXPECT_EQ(-E2BIG, CREATE(.size = -(uint64_t)PAGE));
	EXPECT_EQ(-EINVAL, CREATE(.size = PAGE, .alignment = 2 * PAGE));
	EXPECT_EQ(-EINVAL, CREATE(.size = PAGE, .region = "npu"));
	EXPECT_EQ(-EINVAL, CREATE(.size = PAGE, .address_bits = 23));
	EXPECT_EQ(-EINVAL, CREATE(.size = PAGE, .address_bits = 65));
	EXPECT_EQ(-EINVAL, CREATE(CONTIGUOUS, .alignment = 3 * PAGE));
	EXPECT_EQ(-E2BIG, CREATE(CONTIGUOUS, .alignment = 1ULL << 63));
	EXPECT_EQ(-ENOENT, CREATE(CONTIGUOUS, .region = "none"));
	EXPECT_EQ(-EINVAL, raw_call(self->tm, TM_IOC_USAGE, &ARG(usage, .scope = 4)));
	EXPECT_EQ(-ENOENT, raw_call(self->tm, TM_IOC_REGION, &ARG(region, .index = UINT32_MAX)));
	EXPECT_EQ(-ENOENT,
		  raw_call(self->tm, TM_IOC_DEVICE_OPEN, &ARG(device_open, .name = "none")));
	EXPECT_EQ(-EINVAL, raw_open_edu(self->tm, 0, 65));
	EXPECT_EQ(-EINVAL,
		  raw_call(raw_open_edu(self->tm, 0, 32), TM_IOC_MAP,
			   &ARG(map, .fd = CREATE(CONTIGUOUS), .size = PAGE, .alignment = 3)));
}

TEST_HARNESS_MAIN
