// SPDX-License-Identifier: GPL-2.0-only
/* Valid commands with a few fields changed, on the objects that earlier calls have made. */
#include <tests/common/random.h>

#include "support/commands.h"
#include "support/test.h"

#define KEPT 8

struct fuzzer {
	uint64_t seed;
	struct scene scene;
	int fds[KEPT];
	uint32_t handles[KEPT];
};

static uint64_t below(struct fuzzer *fuzzer, uint64_t limit)
{
	return random_below(&fuzzer->seed, limit);
}

static uint64_t interesting(struct fuzzer *fuzzer)
{
	switch (below(fuzzer, 8)) {
	case 0:
		return below(fuzzer, 66);
	case 1:
		return (1ULL << below(fuzzer, 64)) - below(fuzzer, 2);
	case 2:
		return -below(fuzzer, 3) * (below(fuzzer, 2) ? PAGE : 1);
	case 3:
		return random_next(&fuzzer->seed);
	case 4:
		return below(fuzzer, SCENE_PAGES + 2) * PAGE;
	default:
		return below(fuzzer, 6) * PAGE;
	}
}

static void mutate(struct fuzzer *fuzzer, const struct command *command, union argument *arg)
{
	struct tm_ioc_sync_range *range = &fuzzer->scene.ranges[1];
	const struct layout *at = &command->at;
	size_t word = below(fuzzer, command->size / 4);

	switch (below(fuzzer, 7)) {
	case 0:
		arg->u32[word] = interesting(fuzzer);
		break;
	case 1:
		arg->u64[word / 2 ?: 1] = interesting(fuzzer);
		break;
	case 2:
		if (at->flags)
			arg->u32[at->flags / 4] = below(fuzzer, 4);
		range->flags = below(fuzzer, 16);
		break;
	case 3:
		if (at->fd)
			arg->u32[at->fd / 4] = fuzzer->fds[below(fuzzer, KEPT)];
		if (at->handle)
			arg->u32[at->handle / 4] = fuzzer->handles[below(fuzzer, KEPT)];
		range->target = command->file == DEVICE ?
					fuzzer->handles[below(fuzzer, KEPT)] :
					(uint32_t)fuzzer->fds[below(fuzzer, KEPT)];
		break;
	default:
		if (at->offset)
			arg->u64[at->offset / 8 + below(fuzzer, 2)] = interesting(fuzzer);
		*(below(fuzzer, 2) ? &range->offset : &range->size) = interesting(fuzzer);
	}
}

static bool is_documented(int error)
{
	static const int errors[] = {
		ENOTTY, EFAULT, EINVAL, E2BIG,	EOPNOTSUPP, EOVERFLOW, EBADF,
		ENOENT, ENXIO,	EBUSY,	ERANGE, EACCES,	    EDQUOT,    ENOMEM
	};

	for (size_t i = 0; i < COUNT_OF(errors); i++)
		if (errors[i] == error)
			return true;
	return false;
}

/* Whatever was made must bear being mapped and touched, where it can be. */
static void touch(struct fuzzer *fuzzer, int fd)
{
	size_t size = (1 + below(fuzzer, 4)) * PAGE;
	uint8_t *bytes = raw_mmap(fd, below(fuzzer, 3) * PAGE, size);

	if (!bytes)
		return;
	madvise(bytes, size, MADV_POPULATE_WRITE);
	munmap(bytes, size);
}

static void keep_results(struct fuzzer *fuzzer, const struct command *command,
			 const union argument *arg)
{
	size_t slot = below(fuzzer, KEPT);

	if (command->at.new_fd) {
		close(fuzzer->fds[slot]);
		fuzzer->fds[slot] = (int)arg->u32[command->at.new_fd / 4];
		touch(fuzzer, fuzzer->fds[slot]);
	}
	if (command->at.new_handle) {
		raw_unmap(fuzzer->scene.files[DEVICE], fuzzer->handles[slot]);
		fuzzer->handles[slot] = arg->u32[command->at.new_handle / 4];
	}
}

static int call_one(struct fuzzer *fuzzer, const struct command *command)
{
	union argument arg = command_argument(command, &fuzzer->scene);
	uint64_t *pointer = &arg.u64[command->at.pointer / 8], valid_pointer = *pointer;
	int fd = fuzzer->scene.files[command->file], err;

	for (uint64_t changes = below(fuzzer, 4); changes; changes--)
		mutate(fuzzer, command, &arg);
	/* A changed pointer must not let the kernel write over this program's own memory. */
	if (command->at.pointer && *pointer != valid_pointer)
		*pointer = below(fuzzer, 2) ? *pointer % PAGE : *pointer | 1ULL << 63 | 1ULL << 55;
	if (command->file == ARENA && !below(fuzzer, 4))
		fd = fuzzer->fds[below(fuzzer, KEPT)];
	err = raw_call(fd, command->number, &arg);
	if (!err)
		keep_results(fuzzer, command, &arg);
	return err;
}

TEST_F_TIMEOUT(kmod, random_calls, NO_TIMEOUT)
{
	struct fuzzer fuzzer = { .seed = soak_seed() };
	const size_t fewest_calls = guest_is_checked() ? 4000 : 10000;
	const time_t end = time(NULL) + soak_seconds(0);
	size_t calls = 0, successes = 0;

	while (calls < fewest_calls || time(NULL) < end) {
		ASSERT_EQ(0, scene_create(&fuzzer.scene));
		memset(fuzzer.fds, -1, sizeof(fuzzer.fds));
		memset(fuzzer.handles, 0, sizeof(fuzzer.handles));
		for (int i = 0; i < 1000; i++, calls++) {
			const struct command *command = &commands[below(&fuzzer, command_count)];
			int err = call_one(&fuzzer, command);

			ASSERT_TRUE(!err || is_documented(-err))
			TH_LOG("call %zu, %s: %s", calls, command->name, strerror(-err));
			successes += !err;
		}
		for (size_t slot = 0; slot < KEPT; slot++)
			close(fuzzer.fds[slot]);
		scene_destroy(&fuzzer.scene);
		ASSERT_LE(0, raw_release_quarantine(self->tm, ""));
		ASSERT_TRUE(raw_nothing_held());
	}
	TH_LOG("%zu of %zu calls succeeded", successes, calls);
	EXPECT_TRUE(successes > calls / 5 && successes < calls / 5 * 4);
}

TEST_HARNESS_MAIN
