/* SPDX-License-Identifier: MIT */
/*
 * A memory manager puts a graph's tensors in one block, where they share memory wherever their
 * lifetimes allow. Walk the graph once, in the order in which it will run:
 *
 *	tm_manager_begin_lifetime(manager, output);	for each output of a layer,
 *	tm_manager_end_lifetime(manager, input);	and then each input that no later one reads
 *
 * Then acquire, run the graph, and release, as often as you like. A call that is out of order is
 * -EINVAL; once there is a plan, one that would change it is -EBUSY.
 *
 * Any thread may ref and unref a manager. Other calls, and the last unref, must have the manager
 * and its tensors to themselves. A forked child can only unref its parent's managers.
 */
#ifndef LIBTM_MANAGER_H
#define LIBTM_MANAGER_H

#include <libtm/plan.h>
#include <libtm/tensor.h>

struct tm_manager;

struct tm_manager_opts {
	size_t struct_size;
	struct tm_allocator *allocator; /* of the block; the tensors' own are not used */
	uint64_t flags; /* the block's TM_TENSOR_SHAREABLE, _KEEP_OLD_DATA and _ZEROED */
	uint64_t alignment; /* of every tensor: a power of two, and by default 64 */
	/* As in struct tm_plan_opts. A plan that does not fit the capacity is -ENOSPC. */
	uint64_t capacity;
	uint64_t max_steps;
	uint64_t time_limit_ns;
};

/* It has one reference. */
TM_API int tm_manager_create(const struct tm_manager_opts *opts, struct tm_manager **out);

/* A user's own way to find the memory. libtm records the lifetimes and checks the calls' order. */
struct tm_manager_ops {
	size_t struct_size;
	/*
	 * Gives every tensor storage with tm_tensor_place(), and returns 0; or cleans up and returns
	 * a negative errno. buffers[i] describes tensors[i], and is ready for tm_plan_solve().
	 */
	int (*acquire)(void *context, struct tm_tensor *const *tensors,
		       const struct tm_plan_buffer *buffers, size_t count);
	void (*release)(void *context); /* optional; once for each acquire that returned 0 */
	void (*destroy)(void *context); /* optional */
};

/* `ops` is copied. Such a manager has no plan, offsets or block to ask about: -ENOTSUP. */
TM_API int tm_manager_create_custom(const struct tm_manager_ops *ops, void *context,
				    struct tm_manager **out);

TM_API struct tm_manager *tm_manager_ref(struct tm_manager *manager);

/*
 * After the last, its tensors are ordinary ones. Unless it was released, those that are still
 * referenced keep their bytes, and so the block.
 */
TM_API void tm_manager_unref(struct tm_manager *manager);

/*
 * Each may be called once for a tensor. The manager takes a reference to it, and plans for its
 * present size: it may shrink and grow again later, but never beyond that. It must have no storage
 * but an import, and no other manager (-EEXIST), and cannot be TM_TENSOR_ZEROED.
 *
 * A view stands for the tensor that it is a view of, which lives from the first beginning of
 * itself or any view to the last end. So layers can write straight into slices of a concatenation.
 */
TM_API int tm_manager_begin_lifetime(struct tm_manager *manager, struct tm_tensor *tensor);
TM_API int tm_manager_end_lifetime(struct tm_manager *manager, struct tm_tensor *tensor);

/*
 * For a layer that works in place: ends `input`'s lifetime, and begins `output`'s at the same
 * address. `output` is no view and no larger, and neither can be kept.
 */
TM_API int tm_manager_begin_in_place(struct tm_manager *manager, struct tm_tensor *output,
				     struct tm_tensor *input);

/* No other tensor will share its memory. Its lifetime need not be begun or ended. */
TM_API int tm_manager_keep(struct tm_manager *manager, struct tm_tensor *tensor);

/* Fixes where one of its tensors lies in the block, as a compiler may have done. */
TM_API int tm_manager_set_offset(struct tm_manager *manager, struct tm_tensor *tensor,
				 uint64_t offset);

/*
 * Chooses the offsets, unless that has been done, and allocates nothing. They last until a reset.
 * `result` may be NULL; as with tm_plan_solve(), it is filled after -ENOSPC too.
 */
TM_API int tm_manager_plan(struct tm_manager *manager, struct tm_plan_result *result);

/* Where a tensor or view starts in the block. -ENODATA until there is a plan. */
TM_API int tm_manager_offset(const struct tm_manager *manager, const struct tm_tensor *tensor,
			     uint64_t *out);

/*
 * The block, a tensor of bytes that is borrowed until a reset. -ENODATA until there is a plan.
 * Take its bus address, export it, or import memory of your own into it before an acquire.
 */
TM_API int tm_manager_block(const struct tm_manager *manager, struct tm_tensor **out);

/* Plans if need be, and gives every tensor memory. -EALREADY if they have it. */
TM_API int tm_manager_acquire(struct tm_manager *manager);

/*
 * Takes the memory back, with its contents; imports stay. -EALREADY if it is not acquired, and
 * -EBUSY while the block or any tensor is mapped, shared or with a device.
 */
TM_API int tm_manager_release(struct tm_manager *manager);

/* Lets go of the tensors and the plan, so as to start again. -EBUSY while it is acquired. */
TM_API int tm_manager_reset(struct tm_manager *manager);

#endif
