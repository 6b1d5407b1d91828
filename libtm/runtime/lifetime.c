// SPDX-License-Identifier: MIT
/* Records a walk of the graph as the planner's buffers, and refuses calls that are out of order. */
#include <inttypes.h>
#include <stdlib.h>

#include "libtm/runtime/runtime.h"

enum stage {
	NOT_BEGUN,
	LIVE,
	ENDED,
	STAGES = 4
};

/*
 * A manager keeps no list of views. Each tensor notes its own stage, with the number of times
 * that its root has been managed, so a note from an earlier manager reads as NOT_BEGUN.
 */
static enum stage stage_of(const struct tm_tensor *tensor)
{
	const uint32_t stage = tensor->lifetime - tensor->root->times_managed * STAGES;

	return stage < STAGES ? stage : NOT_BEGUN;
}

static void set_stage(struct tm_tensor *tensor, enum stage stage)
{
	tensor->lifetime = tensor->root->times_managed * STAGES + stage;
}

int tmi_manager_fail(const struct tm_manager *manager, const struct tm_tensor *tensor, int error,
		     const char *what)
{
	const char *const name = tm_tensor_name(*tm_tensor_name(tensor) ? tensor : tensor->root);

	if (*name)
		return tmi_fail(error, "tensor \"%s\" %s", name, what);
	if (tmi_manager_has(manager, tensor->root))
		return tmi_fail(error, "the manager's tensor %" PRIu32 " %s",
				tensor->root->manager_slot, what);
	return tmi_fail(error, "the tensor %s", what);
}

static inline int check_open(const struct tm_manager *manager, const struct tm_tensor *tensor)
{
	const int err = tmi_manager_check_own(manager) ?: tmi_tensor_check_own(tensor);

	if (!err && manager->planned)
		return tmi_fail(EBUSY, "the manager has made its plan: reset it, or use another");
	return err;
}

static struct tmi_managed *note_of(const struct tm_manager *manager, const struct tm_tensor *tensor)
{
	return &manager->notes[tensor->root->manager_slot];
}

static struct tm_plan_buffer *buffer_of(const struct tm_manager *manager,
					const struct tm_tensor *tensor)
{
	return &manager->buffers[tensor->root->manager_slot];
}

static uint64_t alignment_of(const struct tm_manager *manager, const struct tm_tensor *root)
{
	const struct tm_requirements *const requirements = tmi_tensor_requirements(root);

	return MAX(requirements ? requirements->alignment : 0, manager->opts.alignment);
}

static __attribute__((noinline)) int grow(struct tm_manager *manager)
{
	const size_t capacity = MAX(2 * manager->capacity, 64);
	void *tensors, *buffers, *notes;

	if (manager->count == TM_PLAN_MAX_BUFFERS)
		return tmi_fail(E2BIG, "a manager takes at most %u tensors", TM_PLAN_MAX_BUFFERS);
	tensors = reallocarray(manager->tensors, capacity, sizeof(struct tm_tensor *));
	manager->tensors = tensors ?: manager->tensors;
	buffers = reallocarray(manager->buffers, capacity, sizeof(*manager->buffers));
	manager->buffers = buffers ?: manager->buffers;
	notes = reallocarray(manager->notes, capacity, sizeof(*manager->notes));
	manager->notes = notes ?: manager->notes;
	if (!tensors || !buffers || !notes)
		return tmi_fail_nomem();
	manager->capacity = capacity;
	return 0;
}

/* The block is as aligned, as contiguous and as low as any of its tensors requires. */
static void require_of_block(struct tm_manager *manager, const struct tm_requirements *own)
{
	const TM_OPTS(tm_requirements, memory, .alignment = own->alignment,
		      .address_limit = own->address_limit, .contiguous = own->contiguous);

	/* These were checked with the tensor, and cannot conflict. */
	tm_requirements_join(&manager->block_needs, &memory);
}

static int add_root(struct tm_manager *manager, struct tm_tensor *root)
{
	const size_t slot = manager->count;
	const int err = (slot == manager->capacity ? grow(manager) : 0) ?: tmi_tensor_manage(root);

	if (err)
		return err;
	if (tmi_tensor_requirements(root))
		require_of_block(manager, tmi_tensor_requirements(root));
	manager->count++;
	root->manager_slot = (uint32_t)slot;
	manager->notes[slot] = (struct tmi_managed){ 0 };
	manager->buffers[slot] = (struct tm_plan_buffer){
		.size = root->managed_size,
		.alignment = alignment_of(manager, root),
	};
	manager->tensors[slot] = tm_tensor_ref(root);
	return 0;
}

int tmi_manager_add(struct tm_manager *manager, struct tm_tensor *tensor)
{
	const int err = check_open(manager, tensor);

	return err || tmi_manager_has(manager, tensor->root) ? err :
							       add_root(manager, tensor->root);
}

static int check_can_begin(const struct tm_manager *manager, const struct tm_tensor *tensor)
{
	if (stage_of(tensor) != NOT_BEGUN)
		return tmi_manager_fail(manager, tensor, EINVAL, "has begun its lifetime already");
	if (note_of(manager, tensor)->overwritten ||
	    (stage_of(tensor->root) == ENDED && !note_of(manager, tensor)->live))
		return tmi_manager_fail(manager, tensor, EINVAL,
					"is part of memory whose lifetime has ended");
	return 0;
}

static inline int check_can_end(const struct tm_manager *manager, const struct tm_tensor *tensor)
{
	if (!tmi_manager_has(manager, tensor->root) || stage_of(tensor) == NOT_BEGUN)
		return tmi_manager_fail(manager, tensor, EINVAL,
					"has not begun a lifetime with this manager");
	if (stage_of(tensor) == ENDED)
		return tmi_manager_fail(manager, tensor, EINVAL, "has ended its lifetime already");
	return 0;
}

static inline void begin(struct tm_manager *manager, struct tm_tensor *tensor)
{
	struct tmi_managed *const note = note_of(manager, tensor);

	manager->step += manager->ending;
	manager->ending = false;
	if (!note->begun)
		buffer_of(manager, tensor)->lower = manager->step;
	note->begun = true;
	note->live++;
	set_stage(tensor, LIVE);
}

static void end(struct tm_manager *manager, struct tm_tensor *tensor)
{
	buffer_of(manager, tensor)->upper = manager->step + 1;
	note_of(manager, tensor)->live--;
	set_stage(tensor, ENDED);
}

int tm_manager_begin_lifetime(struct tm_manager *manager, struct tm_tensor *tensor)
{
	int err = check_open(manager, tensor);

	if (!err)
		err = tmi_manager_has(manager, tensor->root) ? check_can_begin(manager, tensor) :
							       add_root(manager, tensor->root);
	if (!err)
		begin(manager, tensor);
	return err;
}

int tm_manager_end_lifetime(struct tm_manager *manager, struct tm_tensor *tensor)
{
	const int err = check_open(manager, tensor) ?: check_can_end(manager, tensor);

	if (err)
		return err;
	end(manager, tensor);
	manager->ending = true;
	return 0;
}

static int check_in_place(const struct tm_manager *manager, const struct tm_tensor *output,
			  const struct tm_tensor *input)
{
	const bool added = tmi_manager_has(manager, output->root);
	const uint64_t room = input->parent ? input->desc.size : input->managed_size;

	if (note_of(manager, input)->kept)
		return tmi_manager_fail(manager, input, EINVAL,
					"is kept, so cannot be overwritten");
	if (note_of(manager, input)->live > 1)
		return tmi_manager_fail(manager, input, EINVAL,
					"shares its memory with a tensor that is still live");
	if (output->parent ||
	    (added && (note_of(manager, output)->kept || note_of(manager, output)->begun ||
		       buffer_of(manager, output)->placement)))
		return tmi_manager_fail(
			manager, output, EINVAL,
			"is a view, or is kept, begun or fixed: it has its own place");
	if ((added ? output->managed_size : output->desc.size) > room)
		return tmi_manager_fail(manager, output, ENOSPC, "is larger than its input");
	if (input->offset % alignment_of(manager, output))
		return tmi_manager_fail(manager, input, EINVAL, "is not aligned for its output");
	return 0;
}

/* It is one of the step's beginnings, so the layer's other outputs stay clear of both. */
int tm_manager_begin_in_place(struct tm_manager *manager, struct tm_tensor *output,
			      struct tm_tensor *input)
{
	struct tm_plan_buffer *buffer;
	int err = check_open(manager, output) ?: tmi_tensor_check_own(input);

	if (!err)
		err = check_can_end(manager, input) ?: check_in_place(manager, output, input);
	if (!err)
		err = tmi_manager_add(manager, output);
	if (err)
		return err;
	begin(manager, output);
	end(manager, input);
	note_of(manager, input)->overwritten = true;
	buffer = buffer_of(manager, output);
	buffer->placement = TM_PLAN_ALIAS;
	buffer->parent = input->root->manager_slot;
	buffer->offset = input->offset;
	return 0;
}

int tm_manager_keep(struct tm_manager *manager, struct tm_tensor *tensor)
{
	const int err = tmi_manager_add(manager, tensor);

	if (err)
		return err;
	if (note_of(manager, tensor)->overwritten ||
	    buffer_of(manager, tensor)->placement == TM_PLAN_ALIAS)
		return tmi_manager_fail(manager, tensor, EINVAL,
					"is used in place, so cannot be kept");
	note_of(manager, tensor)->kept = true;
	return 0;
}

int tm_manager_set_offset(struct tm_manager *manager, struct tm_tensor *tensor, uint64_t offset)
{
	struct tm_plan_buffer *buffer;
	const int err = check_open(manager, tensor);

	if (err)
		return err;
	if (!tmi_manager_has(manager, tensor->root))
		return tmi_manager_fail(
			manager, tensor, EINVAL,
			"is not this manager's: begin its lifetime or keep it first");
	buffer = buffer_of(manager, tensor);
	if (tensor->parent || buffer->placement == TM_PLAN_ALIAS)
		return tmi_manager_fail(manager, tensor, EINVAL,
					"lies in another tensor: set the offset of that");
	if (offset % buffer->alignment)
		return tmi_fail(EINVAL, "offset %" PRIu64 " is not aligned to %" PRIu64 " bytes",
				offset, buffer->alignment);
	buffer->placement = TM_PLAN_FIXED;
	buffer->offset = offset;
	return 0;
}

int tmi_manager_close_lifetimes(struct tm_manager *manager)
{
	for (size_t slot = 0; slot < manager->count; slot++) {
		const struct tmi_managed *const note = &manager->notes[slot];

		if (note->kept) {
			manager->buffers[slot].lower = 0;
			manager->buffers[slot].upper = manager->step + 1;
		} else if (note->live || !note->begun) {
			return tmi_manager_fail(
				manager, manager->tensors[slot], EINVAL,
				note->live ? "is still live: end its lifetime, or keep it" :
					     "has no lifetime: begin one, or keep it");
		}
	}
	return 0;
}
