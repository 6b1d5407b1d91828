// SPDX-License-Identifier: GPL-2.0-only
/* Random calls against a list of what should be live, with the validator after each. */
#include "tests/common/allocators.h"
#include "tests/common/random.h"

#include "libtm/allocator/cache.h"

#define SLOTS 96

struct model_block {
	uint8_t *data;
	size_t size;
	uint8_t fill;
	int count;
	int fd;
};

struct model {
	struct tm_allocator *allocator;
	struct model_block blocks[SLOTS];
	uint64_t random;
	bool can_export;
	bool may_run_out;
};

static size_t random_size(uint64_t *random)
{
	return random_below(random, (uint64_t)2 << random_below(random, 20));
}

/* A byte of each kilobyte: enough to show a lost page, and quick. */
static bool visit_marks(const struct model_block *block, size_t size, bool write)
{
	for (size_t at = 0; at < size; at += KIB) {
		if (write)
			block->data[at] = block->fill;
		else if (block->data[at] != block->fill)
			return false;
	}
	return true;
}

static void allocate(struct __test_metadata *_metadata, struct model *model,
		     struct model_block *block)
{
	const size_t alignment =
		random_below(&model->random, 4) ? 0 : 1 << random_below(&model->random, 18);
	uint32_t flags = random_below(&model->random, 8) ? 0 : TM_BLOCK_ZEROED;

	if (model->can_export && !random_below(&model->random, 6))
		flags = TM_BLOCK_SHAREABLE;
	*block = (struct model_block){ .size = random_size(&model->random), .fd = -1 };
	block->data = tm_allocator_malloc_aligned(model->allocator, block->size, alignment, flags);
	if (!block->data && model->may_run_out && errno == ENOMEM)
		return;
	ASSERT_NE(NULL, block->data) TH_LOG("%s", tm_error_message());
	ASSERT_EQ(0, (uintptr_t)block->data % MAX(alignment, 64));
	ASSERT_TRUE(!flags || all_bytes_are(block->data, block->size, 0));
	for (const struct model_block *other = model->blocks; other < model->blocks + SLOTS;
	     other++)
		ASSERT_TRUE(other == block || !other->data ||
			    other->data + MAX(other->size, 1) <= block->data ||
			    block->data + MAX(block->size, 1) <= other->data);
	if (flags == TM_BLOCK_SHAREABLE && random_below(&model->random, 2))
		ASSERT_OK(tm_allocator_export(model->allocator, block->data, TM_READ_WRITE,
					      &block->fd, NULL));
	block->fill = (uint8_t)(1 + random_below(&model->random, 255));
	visit_marks(block, block->size, true);
}

static void resize(struct __test_metadata *_metadata, struct model *model,
		   struct model_block *block)
{
	const size_t size = random_size(&model->random);
	uint8_t *const moved = tm_allocator_realloc(model->allocator, block->data, size);

	if (!moved) {
		ASSERT_TRUE(errno == EBUSY ? block->fd >= 0 : model->may_run_out);
		return;
	}
	block->data = moved;
	ASSERT_TRUE(visit_marks(block, MIN(size, block->size), false));
	block->size = size;
	visit_marks(block, size, true);
}

static void step(struct __test_metadata *_metadata, struct model *model)
{
	struct model_block *const block = &model->blocks[random_below(&model->random, SLOTS)];
	const uint64_t choice = random_below(&model->random, 100);
	struct tm_block found;

	if (!block->data) {
		/* An importer has been holding this slot's last block since it was freed. */
		if (block->fd >= 0)
			close(block->fd);
		allocate(_metadata, model, block);
		return;
	}
	ASSERT_TRUE(visit_marks(block, block->size, false));
	ASSERT_EQ(block->count, tm_allocator_refcount(model->allocator, block->data));
	if (choice < 70) {
		ASSERT_OK(tm_allocator_free(model->allocator, block->data));
		ASSERT_EQ(-EINVAL, tm_allocator_free(model->allocator, block->data));
		block->data = NULL;
	} else if (choice < 80) {
		resize(_metadata, model, block);
	} else if (choice < 88) {
		ASSERT_EQ(++block->count,
			  tm_allocator_inc_refcount(model->allocator, block->data, 1));
	} else if (choice < 98) {
		ASSERT_OK(tm_allocator_find(model->allocator,
					    block->data + random_below(&model->random,
								       block->size + !block->size),
					    &found));
		ASSERT_EQ(block->data, found.data);
	} else {
		ASSERT_OK(tm_allocator_trim(model->allocator));
	}
}

static void run_model(struct __test_metadata *_metadata, struct model *model)
{
	for (size_t i = 0; i < SLOTS; i++)
		model->blocks[i].fd = -1;
	for (size_t i = test_rounds(15000); i; i--) {
		step(_metadata, model);
		ASSERT_OK(tm_allocator_validate(model->allocator));
	}
	for (size_t i = 0; i < SLOTS; i++) {
		ASSERT_OK(tm_allocator_free(model->allocator, model->blocks[i].data));
		if (model->blocks[i].fd >= 0)
			close(model->blocks[i].fd);
	}
	ASSERT_OK(tm_allocator_trim(model->allocator));
	EXPECT_EQ(0, stats_of(model->allocator).committed);
}

#define RUN_MODEL(seed, ...)                                                                 \
	do {                                                                                 \
		REMAKE_ALLOCATOR();                                                          \
		run_model(_metadata,                                                         \
			  &(struct model){ .allocator = self->allocator,                     \
					   .can_export = self->capabilities & TM_CAN_EXPORT, \
					   .random = (seed),                                 \
					   __VA_ARGS__ });                                   \
	} while (0)

TEST_F(backend, with_defaults)
{
	RUN_MODEL(1);
}

TEST_F(backend, at_a_limit)
{
	self->opts.limit = 3 * MIB;
	RUN_MODEL(2, .may_run_out = true);
	EXPECT_LE(stats_of(self->allocator).peak_committed, 3 * MIB);
}

TEST_F(backend, in_a_small_reserve)
{
	self->opts.reserve = 4 * MIB;
	RUN_MODEL(3, .may_run_out = true);
}

TEST_F(backend, with_a_small_cache_and_a_large_alignment)
{
	self->opts.cache_limit = 512 * KIB;
	self->opts.alignment = KIB;
	RUN_MODEL(4);
}

TEST_F(backend, the_validator_sees_damage)
{
	struct tm_allocator *const allocator = self->allocator;
	char *const block = tm_allocator_malloc(allocator, 100 * KIB);
	char *const cached = tm_allocator_malloc(allocator, 10 * KIB);
	struct tmi_span *const span = tmi_heap_find(&allocator->heap, block - allocator->base);
	size_t *const figures[] = { &allocator->heap.committed,
				    &allocator->heap.free_bytes,
				    &allocator->granted,
				    &allocator->spare_bytes,
				    &span->size,
				    &span->offset };

	ASSERT_OK(tm_allocator_free(allocator, cached));
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		*figures[i] += TMI_UNIT;
		EXPECT_FAILS(EUCLEAN, "damaged", tm_allocator_validate(allocator));
		*figures[i] -= TMI_UNIT;
	}
	*tmi_word_at(allocator, cached - allocator->base) = 9;
	EXPECT_FAILS(EUCLEAN, "damaged", tm_allocator_validate(allocator));
	*tmi_word_at(allocator, cached - allocator->base) = 0;
	ASSERT_OK(tm_allocator_free(allocator, block));
}

TEST(every_size_has_the_smallest_class_that_holds_it)
{
	size_t previous = 0;

	for (size_t size = 64; size <= TMI_LARGEST_CLASS_SIZE; size += 64) {
		const unsigned int size_class = tmi_class_of_last(size - 1);

		ASSERT_TRUE(size_class > 0 && size_class < TMI_CLASS_COUNT);
		ASSERT_TRUE(tmi_class_size(size_class) == previous || size == previous + 64);
		previous = tmi_class_size(size_class);
		ASSERT_TRUE(previous >= size && previous % 64 == 0 && previous - size <= size / 8);
	}
	EXPECT_EQ(4096, tmi_class_size(TMI_LARGEST_SLAB_CLASS));
}

TEST_HARNESS_MAIN
