// SPDX-License-Identifier: MIT
/* A manager's life, its plan, and giving its tensors memory. */
#include <inttypes.h>
#include <stdlib.h>

#include "libtm/base/sized.h"
#include "libtm/runtime/runtime.h"

static int check_opts(const struct tm_manager_opts *opts)
{
	if (opts->flags & ~(uint64_t)TMI_TENSOR_BLOCK_FLAGS)
		return tmi_fail(EINVAL, "flags %#" PRIx64 " are not all for a manager's block",
				opts->flags);
	if (opts->alignment &&
	    (!is_power_of_two(opts->alignment) || opts->alignment > TM_MAX_ALIGNMENT))
		return tmi_fail(EINVAL, "alignment %" PRIu64 " is not a power of two up to 2 MiB",
				opts->alignment);
	return 0;
}

static void forget_needs(struct tm_manager *manager)
{
	manager->block_needs =
		(struct tm_requirements){ .struct_size = sizeof(manager->block_needs),
					  .alignment = manager->opts.alignment };
}

int tm_manager_create(const struct tm_manager_opts *opts, struct tm_manager **out)
{
	struct tm_manager *const manager = calloc(1, sizeof(*manager));
	int err;

	if (!manager)
		return tmi_fail_nomem();
	err = tmi_sized_read(&manager->opts, opts) ?: check_opts(&manager->opts);
	if (!err)
		err = tmi_generation(&manager->generation);
	if (!err)
		err = tmi_allocator_hold(manager->opts.allocator);
	if (err) {
		free(manager);
		return err;
	}
	manager->opts.alignment = MAX(manager->opts.alignment, TM_MIN_ALIGNMENT);
	forget_needs(manager);
	atomic_init(&manager->references, 1);
	*out = manager;
	return 0;
}

int tm_manager_create_custom(const struct tm_manager_ops *ops, void *context,
			     struct tm_manager **out)
{
	struct tm_manager_ops ours;
	int err = tmi_sized_read(&ours, ops);

	if (!err && !ours.acquire)
		return tmi_fail(EINVAL, "a manager's table needs `acquire`");
	if (!err)
		err = tm_manager_create(NULL, out);
	if (err)
		return err;
	(*out)->ops = ours;
	(*out)->context = context;
	return 0;
}

struct tm_manager *tm_manager_ref(struct tm_manager *manager)
{
	if (manager)
		manager->references++;
	return manager;
}

static void forget_tensors(struct tm_manager *manager)
{
	for (size_t slot = 0; slot < manager->count; slot++) {
		tmi_tensor_unmanage(manager->tensors[slot]);
		tm_tensor_unref(manager->tensors[slot]);
	}
	tm_tensor_unref(manager->block);
	free(manager->offsets);
	forget_needs(manager);
	manager->block = NULL;
	manager->offsets = NULL;
	manager->count = 0;
	manager->step = 0;
	manager->ending = manager->planned = false;
}

void tm_manager_unref(struct tm_manager *manager)
{
	if (!manager || --manager->references)
		return;
	forget_tensors(manager);
	/* In a child, what the context stands for is still the parent's. */
	if (!tmi_is_inherited(manager->generation)) {
		if (manager->acquired && manager->ops.release)
			manager->ops.release(manager->context);
		if (manager->ops.destroy)
			manager->ops.destroy(manager->context);
	}
	tmi_allocator_let_go(manager->opts.allocator);
	free(manager->tensors);
	free(manager->buffers);
	free(manager->notes);
	free(manager);
}

int tm_manager_reset(struct tm_manager *manager)
{
	const int err = tmi_manager_check_own(manager);

	if (err)
		return err;
	if (manager->acquired)
		return tmi_fail(EBUSY, "the manager's tensors have memory: release it first");
	forget_tensors(manager);
	return 0;
}

static int create_block(struct tm_manager *manager)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = manager->opts.allocator,
		      .requirements = &manager->block_needs, .flags = manager->opts.flags);
	struct tm_desc desc;

	return tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS((int64_t)manager->result.size)) ?:
		       tm_tensor_create(&desc, &opts, &manager->block);
}

static int solve(struct tm_manager *manager)
{
	const TM_OPTS(tm_plan_opts, opts, .capacity = manager->opts.capacity,
		      .alignment = manager->opts.alignment, .max_steps = manager->opts.max_steps,
		      .time_limit_ns = manager->opts.time_limit_ns);
	uint64_t *const offsets = malloc((manager->count + 1) * sizeof(*offsets));
	int err;

	if (!offsets)
		return tmi_fail_nomem();
	manager->result.struct_size = sizeof(manager->result);
	err = tm_plan_solve(manager->buffers, manager->count, &opts, offsets, &manager->result);
	if (!err)
		err = create_block(manager);
	if (err)
		free(offsets);
	else
		manager->offsets = offsets;
	return err;
}

static int plan(struct tm_manager *manager)
{
	int err;

	if (manager->planned)
		return 0;
	err = tmi_manager_close_lifetimes(manager);
	if (!err && !manager->ops.acquire)
		err = solve(manager);
	manager->planned = !err;
	return err;
}

static int check_has_planner(const struct tm_manager *manager)
{
	const int err = tmi_manager_check_own(manager);

	if (!err && manager->ops.acquire)
		return tmi_fail(ENOTSUP, "a user's own manager keeps its plan to itself");
	return err;
}

int tm_manager_plan(struct tm_manager *manager, struct tm_plan_result *result)
{
	int err = check_has_planner(manager);

	if (err)
		return err;
	err = plan(manager);
	if (result && (!err || err == -ENOSPC))
		return tmi_sized_write(result, &manager->result) ?: err;
	return err;
}

static int check_has_plan(const struct tm_manager *manager)
{
	const int err = check_has_planner(manager);

	if (!err && !manager->planned)
		return tmi_fail(ENODATA, "the manager has no plan yet: plan or acquire first");
	return err;
}

int tm_manager_offset(const struct tm_manager *manager, const struct tm_tensor *tensor,
		      uint64_t *out)
{
	const int err = check_has_plan(manager) ?: tmi_tensor_check_own(tensor);

	if (err)
		return err;
	if (!tmi_manager_has(manager, tensor->root))
		return tmi_manager_fail(manager, tensor, EINVAL, "is not this manager's");
	*out = manager->offsets[tensor->root->manager_slot] + tensor->offset;
	return 0;
}

int tm_manager_block(const struct tm_manager *manager, struct tm_tensor **out)
{
	const int err = check_has_plan(manager);

	if (!err)
		*out = manager->block;
	return err;
}

/* None of them is in use, so nothing can fail. */
static void take_memory_back(struct tm_manager *manager)
{
	for (size_t slot = 0; slot < manager->count; slot++)
		tm_tensor_place(manager->tensors[slot], NULL, 0);
}

static int place_in_block(struct tm_manager *manager)
{
	const bool had_storage = tmi_tensor_has_storage(manager->block);
	int err = 0;

	for (size_t slot = 0; slot < manager->count && !err; slot++)
		err = tm_tensor_place(manager->tensors[slot], manager->block,
				      manager->offsets[slot]);
	if (err) {
		take_memory_back(manager);
		if (!had_storage)
			tm_tensor_deallocate(manager->block);
	}
	return err;
}

static int have_user_place(struct tm_manager *manager)
{
	size_t slot = 0;
	int result;

	tmi_callback_begin();
	result = manager->ops.acquire(manager->context, manager->tensors, manager->buffers,
				      manager->count);
	while (slot < manager->count && tmi_tensor_own_storage(manager->tensors[slot])->kind)
		slot++;
	if (!result && slot == manager->count)
		return 0;
	take_memory_back(manager);
	if (result)
		return tmi_callback_end(result, "the manager's own `acquire`");
	if (manager->ops.release)
		manager->ops.release(manager->context);
	return tmi_manager_fail(manager, manager->tensors[slot], EINVAL,
				"was not placed by the manager's own `acquire`");
}

static int check_unused(const struct tm_manager *manager)
{
	for (size_t slot = 0; slot < manager->count; slot++)
		if (tmi_tensor_is_in_use(manager->tensors[slot]))
			return tmi_manager_fail(manager, manager->tensors[slot], EBUSY,
						"is mapped, shared or with a device");
	return 0;
}

int tm_manager_acquire(struct tm_manager *manager)
{
	int err = tmi_manager_check_own(manager);

	if (err)
		return err;
	if (manager->acquired)
		return tmi_fail(EALREADY, "the manager has acquired its memory already");
	err = check_unused(manager) ?: plan(manager);
	if (!err)
		err = manager->ops.acquire ? have_user_place(manager) : place_in_block(manager);
	manager->acquired = !err;
	return err;
}

int tmi_manager_check_release(const struct tm_manager *manager)
{
	const int err = tmi_manager_check_own(manager);

	if (err)
		return err;
	if (!manager->acquired)
		return tmi_fail(EALREADY, "the manager has no memory to release");
	/* Each tensor has pinned the block once. */
	if (manager->block && manager->block->pins > manager->count)
		return tmi_fail(EBUSY, "the manager's block is mapped, shared or with a device");
	return check_unused(manager);
}

int tm_manager_release(struct tm_manager *manager)
{
	const int err = tmi_manager_check_release(manager);

	if (err)
		return err;
	take_memory_back(manager);
	if (manager->block)
		tm_tensor_deallocate(manager->block);
	else if (manager->ops.release)
		manager->ops.release(manager->context);
	manager->acquired = false;
	return 0;
}
