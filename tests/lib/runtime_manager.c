// SPDX-License-Identifier: GPL-2.0-only
/* The memory manager: lifetimes, plans, acquiring and releasing. */
#include <libtm/manager.h>

#include "tests/common/process.h"
#include "tests/common/random.h"
#include "tests/common/tensors.h"

static struct tm_manager *manager_of(const struct tm_manager_opts *opts)
{
	struct tm_manager *manager;

	must_work(tm_manager_create(opts, &manager));
	return manager;
}

/* A tensor that only the manager holds, with its lifetime begun. */
static struct tm_tensor *begun(struct tm_manager *manager, int64_t size)
{
	struct tm_tensor *tensor = tensor_of(NULL, BYTES(size));

	must_work(tm_manager_begin_lifetime(manager, tensor));
	tm_tensor_unref(tensor);
	return tensor;
}

static void make_chain(struct tm_manager *manager, struct tm_tensor **tensors, int count,
		       int64_t size)
{
	for (int i = 0; i < count; i++) {
		tensors[i] = begun(manager, size);
		if (i)
			must_work(tm_manager_end_lifetime(manager, tensors[i - 1]));
	}
	must_work(tm_manager_end_lifetime(manager, tensors[count - 1]));
}

static uint64_t planned_size(struct tm_manager *manager)
{
	TM_OPTS(tm_plan_result, result);

	must_work(tm_manager_plan(manager, &result));
	return result.size;
}

static uint64_t offset_of(const struct tm_manager *manager, const struct tm_tensor *tensor)
{
	uint64_t offset;

	must_work(tm_manager_offset(manager, tensor, &offset));
	return offset;
}

TEST_F(backend, a_chain_needs_two_buffers_at_offsets_that_survive_release)
{
	const TM_OPTS(tm_manager_opts, opts, .allocator = self->allocator);
	struct tm_manager *manager = manager_of(&opts);
	struct tm_tensor *chain[6], *block;
	uint64_t offsets[6];

	make_chain(manager, chain, 6, 1000);
	EXPECT_EQ(-ENODATA, tm_manager_block(manager, &block));
	EXPECT_EQ(2048, planned_size(manager));
	ASSERT_OK(tm_manager_block(manager, &block));
	for (int i = 0; i < 6; i++)
		offsets[i] = offset_of(manager, chain[i]);
	for (int cycle = 0; cycle < 3; cycle++) {
		EXPECT_EQ(0, stats_of(self->allocator).live);
		EXPECT_FAILS(ENODATA, "acquire", try_map(chain[0], TM_WRITE));
		ASSERT_OK(tm_manager_acquire(manager));
		for (int i = 0; i < 6; i++)
			EXPECT_EQ((const char *)tm_tensor_data(block) + offsets[i],
				  tm_tensor_mutable_data(chain[i]));
		EXPECT_GE(stats_of(self->allocator).live, 2048);
		ASSERT_OK(tm_manager_release(manager));
	}
	tm_manager_unref(manager);
}

TEST(every_call_out_of_order_is_an_error)
{
	const TM_OPTS(tm_tensor_opts, named, .name = "conv1");
	struct tm_manager *manager = manager_of(NULL), *other = manager_of(NULL);
	struct tm_tensor *tensor = tensor_of(&named, BYTES(64)), *late = tensor_of(NULL, BYTES(64));

	EXPECT_FAILS(EINVAL, "not begun", tm_manager_end_lifetime(manager, tensor));
	EXPECT_EQ(-EALREADY, tm_manager_release(manager));
	ASSERT_OK(tm_manager_begin_lifetime(manager, tensor));
	EXPECT_EQ(-EINVAL, tm_manager_begin_lifetime(manager, tensor));
	EXPECT_EQ(-EEXIST, tm_manager_begin_lifetime(other, tensor));
	begun(other, 64);
	EXPECT_EQ(-EINVAL, tm_manager_end_lifetime(other, tensor));
	EXPECT_FAILS(EINVAL, "\"conv1\" is still live", tm_manager_acquire(manager));
	ASSERT_OK(tm_manager_end_lifetime(manager, tensor));
	EXPECT_FAILS(EINVAL, "ended", tm_manager_end_lifetime(manager, tensor));
	EXPECT_EQ(-EINVAL, tm_manager_begin_lifetime(manager, tensor));

	ASSERT_OK(tm_manager_acquire(manager));
	EXPECT_EQ(-EALREADY, tm_manager_acquire(manager));
	EXPECT_EQ(-EBUSY, tm_manager_reset(manager));
	EXPECT_EQ(-EINVAL, tm_tensor_deallocate(tensor));
	ASSERT_OK(tm_manager_release(manager));
	EXPECT_EQ(-EALREADY, tm_manager_release(manager));
	EXPECT_EQ(-EBUSY, tm_manager_begin_lifetime(manager, late));
	EXPECT_EQ(-EBUSY, tm_manager_keep(manager, tensor));
	EXPECT_EQ(0, try_map(late, TM_WRITE));
	tm_manager_unref(manager);
	tm_manager_unref(other);
	UNREF(tensor, late);
}

TEST(tensors_and_options_that_cannot_be_managed_are_refused)
{
	const TM_OPTS(tm_manager_opts, crooked, .alignment = 96);
	const TM_OPTS(tm_manager_opts, constant, .flags = TM_TENSOR_CONSTANT);
	const TM_OPTS(tm_tensor_opts, zeroed, .flags = TM_TENSOR_ZEROED);
	struct tm_tensor *tensors[] = { tensor_of(NULL, BYTES(TM_UNKNOWN)),
					tensor_of(NULL, BYTES(8)), tensor_of(&zeroed, BYTES(8)) };
	struct tm_manager *manager;

	EXPECT_EQ(-EINVAL, tm_manager_create(&crooked, &manager));
	EXPECT_EQ(-EINVAL, tm_manager_create(&constant, &manager));
	manager = manager_of(NULL);
	fill_tensor(tensors[1], 1);
	EXPECT_EQ(-ENODATA, tm_manager_begin_lifetime(manager, tensors[0]));
	EXPECT_EQ(-EEXIST, tm_manager_begin_lifetime(manager, tensors[1]));
	EXPECT_EQ(-ENOTSUP, tm_manager_keep(manager, tensors[2]));
	EXPECT_EQ(-EINVAL, tm_manager_keep(manager, NULL));
	ASSERT_OK(tm_manager_acquire(manager));
	ASSERT_OK(tm_manager_release(manager));
	tm_manager_unref(manager);
	unref_all(tensors, ARRAY_SIZE(tensors));
}

#define NODES 60

struct node {
	struct tm_tensor *tensor;
	int last_read;
	bool kept, overwritten;
};

/* Node i is written at step i. Some are kept, and some take the place of one that dies then. */
static void walk_random_graph(struct tm_manager *manager, struct node *nodes, uint64_t *seed)
{
	for (int step = 0; step < NODES; step++) {
		struct node *const node = &nodes[step], *const before = step ? node - 1 : NULL;
		const bool in_place = before && !before->kept && before->last_read == step &&
				      random_below(seed, 2);
		const uint64_t size = in_place ? tm_tensor_desc(before->tensor)->size :
						 random_below(seed, 3000);
		const int span = random_below(seed, 2) ? 1 : (int)random_below(seed, 12);

		*node = (struct node){ tensor_of(NULL, BYTES((int64_t)size)),
				       step + span < NODES ? step + span : NODES - 1,
				       !in_place && !random_below(seed, 10), false };
		if (in_place)
			before->overwritten = true;
		must_work(in_place ?
				  tm_manager_begin_in_place(manager, node->tensor, before->tensor) :
				  tm_manager_begin_lifetime(manager, node->tensor));
		if (node->kept)
			must_work(tm_manager_keep(manager, node->tensor));
		for (int i = 0; i <= step; i++)
			if (nodes[i].last_read == step && !nodes[i].overwritten)
				must_work(tm_manager_end_lifetime(manager, nodes[i].tensor));
		tm_tensor_unref(node->tensor);
	}
}

TEST(in_random_graphs_no_live_or_kept_tensor_is_overwritten)
{
	const TM_OPTS(tm_manager_opts, opts, .max_steps = 100000);
	struct tm_manager *manager = manager_of(&opts);
	struct node nodes[NODES];
	uint64_t seed = 4;

	for (size_t round = 0; round < (size_t)test_rounds(200); round++) {
		walk_random_graph(manager, nodes, &seed);
		ASSERT_OK(tm_manager_acquire(manager));
		for (int i = 0; i < NODES; i++)
			if (nodes[i].kept)
				fill_tensor(nodes[i].tensor, (uint8_t)i);
		for (int step = 0; step < NODES; step++) {
			fill_tensor(nodes[step].tensor, (uint8_t)step);
			for (int i = 0; i < NODES; i++)
				if (nodes[i].kept ||
				    (i <= step &&
				     step <= nodes[i].last_read - nodes[i].overwritten))
					ASSERT_TRUE(tensor_is_all(nodes[i].tensor, (uint8_t)i));
		}
		ASSERT_OK(tm_manager_release(manager));
		ASSERT_OK(tm_manager_reset(manager));
	}
	tm_manager_unref(manager);
}

TEST(a_kept_input_needs_no_lifetime_and_cannot_be_used_in_place)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *input = tensor_of(NULL, BYTES(64)), *output = tensor_of(NULL, BYTES(64));
	struct tm_tensor *chain[4];

	ASSERT_OK(tm_manager_keep(manager, output));
	ASSERT_OK(tm_manager_keep(manager, input));
	ASSERT_OK(tm_manager_begin_lifetime(manager, input));
	EXPECT_FAILS(EINVAL, "kept", tm_manager_begin_in_place(manager, output, input));
	make_chain(manager, chain, 4, 64);
	ASSERT_OK(tm_manager_acquire(manager));
	fill_tensor(input, 1);
	fill_tensor(output, 2);
	for (int i = 0; i < 4; i++)
		fill_tensor(chain[i], 3);
	EXPECT_TRUE(tensor_is_all(input, 1) && tensor_is_all(output, 2));
	tm_manager_unref(manager);
	UNREF(input, output);
}

TEST(a_layer_in_place_takes_its_inputs_address)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *input = begun(manager, 128), *view = slice_of(input, AT(0), AT(64));
	struct tm_tensor *output = tensor_of(NULL, BYTES(100)),
			 *large = tensor_of(NULL, BYTES(129));
	struct tm_tensor *stale = slice_of(input, AT(64), AT(64));

	EXPECT_EQ(-ENOSPC, tm_manager_begin_in_place(manager, large, input));
	EXPECT_EQ(-EINVAL, tm_manager_begin_in_place(manager, input, input));
	ASSERT_OK(tm_manager_begin_lifetime(manager, view));
	EXPECT_FAILS(EINVAL, "still live", tm_manager_begin_in_place(manager, output, input));
	ASSERT_OK(tm_manager_end_lifetime(manager, view));
	ASSERT_OK(tm_manager_begin_in_place(manager, output, input));
	EXPECT_EQ(-EINVAL, tm_manager_end_lifetime(manager, input));
	EXPECT_EQ(-EINVAL, tm_manager_begin_lifetime(manager, stale));
	EXPECT_EQ(-EINVAL, tm_manager_keep(manager, input));
	EXPECT_EQ(-EINVAL, tm_manager_keep(manager, output));
	ASSERT_OK(tm_manager_end_lifetime(manager, output));
	EXPECT_EQ(128, planned_size(manager));
	EXPECT_EQ(offset_of(manager, input), offset_of(manager, output));
	tm_manager_unref(manager);
	UNREF(view, output, large, stale);
}

TEST(slices_of_a_concatenation_keep_it_alive_from_the_first_of_them)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *whole = tensor_of(NULL, BYTES(256)), *between;
	struct tm_tensor *low = slice_of(whole, AT(0), AT(128));
	struct tm_tensor *high = slice_of(whole, AT(128), AT(128));

	for (int round = 0; round < 2; round++) {
		ASSERT_OK(tm_manager_begin_lifetime(manager, low));
		ASSERT_OK(tm_manager_end_lifetime(manager, low));
		between = begun(manager, 64);
		ASSERT_OK(tm_manager_end_lifetime(manager, between));
		ASSERT_OK(tm_manager_begin_lifetime(manager, high));
		EXPECT_EQ(-EINVAL, tm_manager_plan(manager, NULL));
		ASSERT_OK(tm_manager_end_lifetime(manager, high));
		EXPECT_EQ(-EINVAL, tm_manager_end_lifetime(manager, high));
		EXPECT_EQ(320, planned_size(manager));
		EXPECT_EQ(offset_of(manager, whole) + 128, offset_of(manager, high));
		ASSERT_OK(tm_manager_reset(manager));
	}
	tm_manager_unref(manager);
	UNREF(whole, low, high);
}

TEST(fixed_offsets_and_alignments_are_honoured)
{
	const TM_OPTS(tm_requirements, paged, .alignment = 8192);
	const TM_OPTS(tm_tensor_opts, opts, .requirements = &paged);
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *chain[2], *aligned = tensor_of(&opts, BYTES(64));

	make_chain(manager, chain, 2, 128);
	EXPECT_EQ(-EINVAL, tm_manager_set_offset(manager, aligned, 0));
	ASSERT_OK(tm_manager_keep(manager, aligned));
	EXPECT_FAILS(EINVAL, "aligned", tm_manager_set_offset(manager, chain[0], 32));
	ASSERT_OK(tm_manager_set_offset(manager, chain[0], 0));
	ASSERT_OK(tm_manager_set_offset(manager, chain[1], 64));
	EXPECT_EQ(-EINVAL, tm_manager_plan(manager, NULL));
	ASSERT_OK(tm_manager_set_offset(manager, chain[1], 1024));
	ASSERT_OK(tm_manager_acquire(manager));
	EXPECT_EQ(1024, offset_of(manager, chain[1]));
	EXPECT_EQ(8192, offset_of(manager, aligned));
	EXPECT_EQ(0, (uintptr_t)tm_tensor_data(aligned) % 8192);
	tm_manager_unref(manager);
	tm_tensor_unref(aligned);
}

TEST(the_block_meets_its_tensors_requirements_until_a_reset)
{
	const TM_OPTS(tm_requirements, strict, .alignment = 8192, .contiguous = true,
		      .address_limit = 1ULL << 32, .min_size = MIB);
	const TM_OPTS(tm_tensor_opts, opts, .requirements = &strict);
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *chain[2], *block, *tensor = tensor_of(&opts, BYTES(64));
	TM_OPTS(tm_requirements, needs);

	ASSERT_OK(tm_manager_keep(manager, tensor));
	for (int reset = 0; reset < 2; reset++) {
		make_chain(manager, chain, 2, 128);
		ASSERT_OK(tm_manager_plan(manager, NULL));
		ASSERT_OK(tm_manager_block(manager, &block));
		ASSERT_OK(tm_tensor_requirements(block, &needs));
		EXPECT_EQ(reset ? 64 : 8192, needs.alignment);
		EXPECT_EQ(reset ? 0 : 1ULL << 32, needs.address_limit);
		EXPECT_EQ(!reset, needs.contiguous);
		EXPECT_EQ(0, needs.min_size);
		ASSERT_OK(tm_manager_reset(manager));
	}
	tm_manager_unref(manager);
	tm_tensor_unref(tensor);
}

TEST_F(backend, a_plan_past_the_capacity_fails_before_anything_is_allocated)
{
	const TM_OPTS(tm_manager_opts, opts, .allocator = self->allocator, .capacity = MIB);
	struct tm_manager *manager = manager_of(&opts);
	TM_OPTS(tm_plan_result, result);
	struct tm_tensor *chain[3];

	make_chain(manager, chain, 3, MIB / 2 + 1);
	EXPECT_FAILS(ENOSPC, "1048576", tm_manager_acquire(manager));
	EXPECT_EQ(-ENOSPC, tm_manager_plan(manager, &result));
	EXPECT_EQ(TM_PLAN_INFEASIBLE, result.status);
	EXPECT_EQ(0, stats_of(self->allocator).peak_committed);
	ASSERT_OK(tm_manager_reset(manager));
	make_chain(manager, chain, 3, MIB / 2);
	ASSERT_OK(tm_manager_acquire(manager));
	tm_manager_unref(manager);
}

TEST_F(backend, an_acquire_that_fails_gives_no_tensor_memory)
{
	TM_OPTS(tm_manager_opts, opts);
	struct tm_manager *manager;
	struct tm_tensor *chain[3];
	void *hog;

	self->opts.limit = 4 * MIB;
	REMAKE_ALLOCATOR();
	opts.allocator = self->allocator;
	manager = manager_of(&opts);
	make_chain(manager, chain, 3, MIB);
	hog = tm_allocator_malloc(self->allocator, 3 * MIB);
	EXPECT_EQ(-ENOMEM, tm_manager_acquire(manager));
	ASSERT_OK(tm_allocator_free(self->allocator, hog));
	ASSERT_OK(tm_tensor_set_shape(chain[2], TM_DIMS(TM_UNKNOWN)));
	EXPECT_EQ(-ENODATA, tm_manager_acquire(manager));
	EXPECT_EQ(NULL, tm_tensor_data(chain[0]));
	EXPECT_EQ(0, stats_of(self->allocator).live);
	ASSERT_OK(tm_tensor_set_shape(chain[2], TM_DIMS(8)));
	ASSERT_OK(tm_manager_acquire(manager));
	tm_manager_unref(manager);
}

TEST(tensors_shrink_and_grow_back_without_a_new_plan)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *chain[2];
	const void *data;

	make_chain(manager, chain, 2, 4096);
	ASSERT_OK(tm_tensor_set_shape(chain[1], TM_DIMS(10)));
	ASSERT_OK(tm_manager_acquire(manager));
	data = tm_tensor_data(chain[1]);
	EXPECT_EQ(-ENOSPC, tm_tensor_set_shape(chain[1], TM_DIMS(4097)));
	ASSERT_OK(tm_tensor_set_shape(chain[1], TM_DIMS(4096)));
	EXPECT_EQ(data, tm_tensor_data(chain[1]));
	EXPECT_EQ(8192, planned_size(manager));
	tm_manager_unref(manager);
}

TEST(a_manager_lives_until_its_last_reference)
{
	struct tm_manager *manager;

	EXPECT_EQ(NULL, tm_manager_ref(NULL));
	ASSERT_OK(tm_manager_create(NULL, &manager));
	EXPECT_EQ(manager, tm_manager_ref(manager));
	ASSERT_OK(tm_manager_acquire(manager));
	tm_manager_unref(manager);
	EXPECT_EQ(0, tm_manager_release(manager));
	tm_manager_unref(manager);
}

TEST(empty_tensors_are_planned)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *a = tensor_of(NULL, BYTES(0, 16)),
			 *b = tensor_of(NULL, BYTES(1, 8, 0, 64));

	ASSERT_OK(tm_manager_keep(manager, a));
	ASSERT_OK(tm_manager_keep(manager, b));
	EXPECT_EQ(0, planned_size(manager));
	ASSERT_OK(tm_manager_acquire(manager));
	EXPECT_EQ(0, try_map(a, TM_WRITE) | try_map(b, TM_READ));
	ASSERT_OK(tm_manager_release(manager));
	tm_manager_unref(manager);
	UNREF(a, b);
}

TEST(imports_go_before_managed_memory_and_the_block_can_be_one)
{
	static _Alignas(64) char sram[256], input[128];
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *chain[2], *block;

	make_chain(manager, chain, 2, 128);
	ASSERT_OK(tm_tensor_import(chain[0], tm_source_host(input, 128)));
	ASSERT_OK(tm_manager_plan(manager, NULL));
	ASSERT_OK(tm_manager_block(manager, &block));
	ASSERT_OK(tm_tensor_import(block, tm_source_host(sram, 256)));
	for (int cycle = 0; cycle < 2; cycle++) {
		ASSERT_OK(tm_manager_acquire(manager));
		EXPECT_EQ((void *)input, tm_tensor_data(chain[0]));
		EXPECT_EQ(sram + offset_of(manager, chain[1]), tm_tensor_data(chain[1]));
		if (cycle) {
			ASSERT_OK(tm_tensor_unimport(chain[0]));
			EXPECT_EQ(sram + offset_of(manager, chain[0]), tm_tensor_data(chain[0]));
		}
		ASSERT_OK(tm_manager_release(manager));
	}
	tm_manager_unref(manager);
}

TEST(memory_in_use_is_not_released)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_use block = { NULL, TM_WRITE };
	struct tm_tensor *chain[3];
	void *data;

	make_chain(manager, chain, 3, 128);
	ASSERT_OK(tm_manager_acquire(manager));
	ASSERT_OK(tm_tensor_map(chain[2], TM_WRITE, TM_FOREVER, &data));
	EXPECT_FAILS(EBUSY, "tensor 2", tm_manager_release(manager));
	EXPECT_NE(NULL, tm_tensor_data(chain[0]));
	ASSERT_OK(tm_tensor_unmap(chain[2]));

	ASSERT_OK(tm_manager_block(manager, &block.tensor));
	ASSERT_OK(tm_device_begin(NULL, &block, 1, TM_NO_WAIT));
	EXPECT_EQ(-EAGAIN, try_map(chain[1], TM_READ));
	EXPECT_FAILS(EBUSY, "block", tm_manager_release(manager));
	ASSERT_OK(tm_device_end(NULL, &block, 1));
	ASSERT_OK(tm_manager_release(manager));
	tm_manager_unref(manager);
}

TEST_F(backend, a_tensor_outlives_its_manager_with_its_bytes)
{
	const TM_OPTS(tm_manager_opts, opts, .allocator = self->allocator);
	struct tm_manager *manager = manager_of(&opts);
	struct tm_tensor *chain[2];

	make_chain(manager, chain, 2, 128);
	ASSERT_OK(tm_manager_acquire(manager));
	fill_tensor(tm_tensor_ref(chain[1]), 9);
	tm_manager_unref(manager);
	EXPECT_TRUE(tensor_is_all(chain[1], 9));
	ASSERT_OK(tm_tensor_deallocate(chain[1]));
	EXPECT_EQ(0, stats_of(self->allocator).live);
	EXPECT_EQ(0, try_map(chain[1], TM_WRITE));
	tm_tensor_unref(chain[1]);
}

TEST_F(backend, only_a_shareable_block_is_exported)
{
	TM_OPTS(tm_manager_opts, opts, .allocator = self->allocator);
	struct tm_tensor *chain[2], *receiver;
	uint64_t offset;
	int fd, error;

	NEED_EXPORTS();
	receiver = tensor_of(NULL, BYTES(128));
	for (opts.flags = 0; opts.flags <= TM_TENSOR_SHAREABLE; opts.flags++) {
		struct tm_manager *manager = manager_of(&opts);

		make_chain(manager, chain, 2, 128);
		ASSERT_OK(tm_manager_set_offset(manager, chain[1], 128));
		ASSERT_OK(tm_manager_acquire(manager));
		fill_tensor(chain[1], 6);
		error = tm_tensor_export(chain[1], TM_READ_WRITE, &fd, &offset);
		ASSERT_EQ(opts.flags ? 0 : -EINVAL, error);
		ASSERT_OK(tm_manager_release(manager));
		tm_manager_unref(manager);
	}
	EXPECT_EQ(128, offset);
	ASSERT_OK(tm_tensor_import(receiver, tm_source_dmabuf(fd, offset, 128)));
	EXPECT_TRUE(tensor_is_all(receiver, 6));
	close(fd);
	tm_tensor_unref(receiver);
}

TEST(a_forked_child_can_only_unref)
{
	struct tm_manager *manager = manager_of(NULL);
	struct tm_tensor *chain[2];
	int child;

	make_chain(manager, chain, 2, 128);
	ASSERT_OK(tm_manager_acquire(manager));
	fill_tensor(chain[1], 5);
	child = test_has_tag("qemu-user") ? -1 : fork();
	if (!child) {
		const int error = tm_manager_release(manager);

		tm_manager_unref(manager);
		_exit(error != -ECHILD);
	}
	EXPECT_EQ(0, child < 0 ? 0 : wait_for_child(child));
	EXPECT_TRUE(tensor_is_all(chain[1], 5));
	tm_manager_unref(manager);
	if (child < 0)
		SKIP(return, "needs a real kernel");
}

/* Gives each tensor a block of its own. */
struct lavish {
	size_t most;
	int result, releases, destroyed;
	int64_t last_upper;
};

static int lavish_acquire(void *context, struct tm_tensor *const *tensors,
			  const struct tm_plan_buffer *buffers, size_t count)
{
	struct lavish *lavish = context;

	for (size_t i = 0; i < count && i < lavish->most; i++) {
		struct tm_tensor *block = tensor_of(NULL, BYTES((int64_t)buffers[i].size));

		must_work(tm_tensor_place(tensors[i], block, 0));
		tm_tensor_unref(block);
		lavish->last_upper = buffers[i].upper;
	}
	return lavish->result;
}

static void lavish_release(void *context)
{
	((struct lavish *)context)->releases++;
}

static void lavish_destroy(void *context)
{
	((struct lavish *)context)->destroyed++;
}

TEST(a_users_own_manager_gets_the_lifetimes_and_is_checked)
{
	const TM_OPTS(tm_manager_ops, ops, .acquire = lavish_acquire, .release = lavish_release,
		      .destroy = lavish_destroy);
	struct lavish lavish = { .most = 2, .result = -EIO };
	struct tm_manager *manager;
	struct tm_tensor *chain[3];

	EXPECT_EQ(-EINVAL, tm_manager_create_custom(NULL, NULL, &manager));
	ASSERT_OK(tm_manager_create_custom(&ops, &lavish, &manager));
	make_chain(manager, chain, 3, 64);
	EXPECT_EQ(-ENOTSUP, tm_manager_plan(manager, NULL));
	EXPECT_FAILS(EIO, "Input/output", tm_manager_acquire(manager));
	EXPECT_TRUE(!tm_tensor_data(chain[0]) && !lavish.releases);
	lavish.result = 0;
	EXPECT_FAILS(EINVAL, "not placed", tm_manager_acquire(manager));
	EXPECT_TRUE(!tm_tensor_data(chain[0]) && lavish.releases == 1);

	lavish.most = 3;
	ASSERT_OK(tm_manager_acquire(manager));
	EXPECT_EQ(2, lavish.last_upper);
	EXPECT_NE(tm_tensor_data(chain[0]), tm_tensor_data(chain[2]));
	ASSERT_OK(tm_manager_release(manager));
	ASSERT_OK(tm_manager_acquire(manager));
	tm_manager_unref(manager);
	EXPECT_EQ(3, lavish.releases);
	EXPECT_EQ(1, lavish.destroyed);
}

TEST_HARNESS_MAIN
