// SPDX-License-Identifier: GPL-2.0-only
/* Random maps and device uses of one block's tensors, checked against a table of who has what. */
#include "libtm/base/util.h"
#include "tests/common/random.h"
#include "tests/common/tensors.h"

#define PARTS 6
#define LINES 8

struct part {
	struct tm_tensor *tensor;
	int64_t first, end; /* in lines of 64 bytes */
	unsigned int maps;
	enum tm_access mapped, used; /* by the CPU, and by a device */
};

/* A view, or a tensor of its own that rests on one, as a manager's do. */
static struct part part_of(struct tm_tensor *block, uint64_t *seed)
{
	struct part part = { .first = (int64_t)random_below(seed, LINES - 1) };
	struct tm_tensor *view;

	part.end = part.first + 1 + (int64_t)random_below(seed, 2);
	part.tensor = view = slice_of(block, AT(part.first * 64), AT((part.end - part.first) * 64));
	if (random_below(seed, 2)) {
		part.tensor = tensor_of(NULL, BYTES((part.end - part.first) * 64));
		must_work(tm_tensor_share(part.tensor, view, NULL));
		tm_tensor_unref(view);
	}
	return part;
}

static int outcome(const struct part *parts, const struct part *part, enum tm_access access,
		   bool for_device)
{
	for (const struct part *other = parts; other < parts + PARTS; other++) {
		const enum tm_access theirs = other->used | (for_device ? other->mapped : 0);

		if (theirs && (theirs | access) & TM_WRITE && other->first < part->end &&
		    part->first < other->end)
			return -EAGAIN;
	}
	return 0;
}

static void end_use(struct part *part)
{
	if (part->used)
		must_work(tm_device_end(NULL, &(struct tm_use){ part->tensor, part->used }, 1));
	part->used = 0;
}

static void step(struct __test_metadata *_metadata, struct tm_tensor *block, struct part *parts,
		 uint64_t *seed)
{
	struct part *const part = &parts[random_below(seed, PARTS)];
	const enum tm_access access = random_below(seed, 3) + 1;
	const uint64_t choice = random_below(seed, 16);
	void *data;

	if (choice < 5) {
		const int expected = outcome(parts, part, access, false);

		ASSERT_EQ(expected, tm_tensor_map(part->tensor, access, TM_NO_WAIT, &data));
		part->maps += !expected;
		part->mapped |= expected ? 0 : access;
	} else if (choice < 12) {
		ASSERT_EQ(part->maps ? 0 : -EINVAL, tm_tensor_unmap(part->tensor));
		if (part->maps && !--part->maps)
			part->mapped = 0;
	} else if (choice < 14 && !part->used) {
		const int expected = outcome(parts, part, access, true);

		ASSERT_EQ(expected, tm_device_begin(NULL, &(struct tm_use){ part->tensor, access },
						    1, TM_NO_WAIT));
		part->used = expected ? 0 : access;
		if (random_below(seed, 2))
			end_use(part);
	} else {
		end_use(part);
		tm_tensor_unref(part->tensor);
		*part = part_of(block, seed);
	}
}

TEST_F(backend, every_map_and_use_is_granted_or_refused_as_the_table_says)
{
	uint64_t seed = 1;

	for (size_t round = 0; round < test_rounds(300); round++) {
		struct tm_tensor *block = tensor_of(&self->tensor_opts, BYTES(LINES * 64));
		struct part parts[PARTS];

		ASSERT_OK(tm_tensor_allocate(block));
		for (int i = 0; i < PARTS; i++)
			parts[i] = part_of(block, &seed);
		for (int i = 0; i < 100; i++)
			step(_metadata, block, parts, &seed);
		for (int i = 0; i < PARTS; i++) {
			end_use(&parts[i]);
			tm_tensor_unref(parts[i].tensor);
		}
		/* Nothing has it still. */
		ASSERT_OK(
			tm_device_begin(NULL, &(struct tm_use){ block, TM_WRITE }, 1, TM_NO_WAIT));
		ASSERT_OK(tm_device_end(NULL, &(struct tm_use){ block, TM_WRITE }, 1));
		ASSERT_OK(tm_tensor_deallocate(block));
		tm_tensor_unref(block);
	}
}

TEST_HARNESS_MAIN
