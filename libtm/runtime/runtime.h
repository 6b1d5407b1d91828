/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_RUNTIME_RUNTIME_H
#define LIBTM_RUNTIME_RUNTIME_H

#include <libtm/registry.h>

#include "libtm/tensor/tensor.h"

/* What a manager knows of a root beyond its planner's buffer. */
struct tmi_managed {
	uint32_t live; /* lifetimes, its own and its views', that have begun and not ended */
	bool begun;
	bool kept;
	bool overwritten; /* an output has taken its place */
};

struct tm_manager {
	_Atomic unsigned int references;
	uint32_t generation;
	struct tm_manager_opts opts;
	struct tm_manager_ops ops; /* zeros unless it is a user's own */
	void *context;

	/* By tensor->manager_slot. */
	struct tm_tensor **tensors; /* references */
	struct tm_plan_buffer *buffers;
	struct tmi_managed *notes;
	size_t count;
	size_t capacity;
	struct tm_requirements block_needs;

	/* A step is a run of beginnings and then a run of ends. */
	int64_t step;
	bool ending;

	bool planned;
	bool acquired;
	struct tm_plan_result result;
	uint64_t *offsets;
	struct tm_tensor *block;
};

struct tm_factory {
	struct tm_factory_ops ops;
	void *context;
	struct tm_tensor_opts tensor_opts;
	struct tm_requirements requirements;
	struct tm_manager *manager;
	struct tm_allocator *own_allocator; /* a built-in factory's */
	/* Its registry's. */
	bool registered;
	struct tm_factory *paired;
	char id[];
};

static inline int tmi_manager_check_own(const struct tm_manager *manager)
{
	if (unlikely(!manager))
		return tmi_fail(EINVAL, "the manager is NULL");
	return tmi_is_inherited(manager->generation) ? tmi_fail_inherited("manager") : 0;
}

static inline bool tmi_manager_has(const struct tm_manager *manager, const struct tm_tensor *root)
{
	return root->flags & TMI_TENSOR_MANAGED && root->manager_slot < manager->count &&
	       manager->tensors[root->manager_slot] == root;
}

/* lifetime.c */

/* Makes a tensor the manager's, with no lifetime yet. */
int tmi_manager_add(struct tm_manager *manager, struct tm_tensor *tensor);

/* Checks that every lifetime is whole, and stretches those that are kept. */
int tmi_manager_close_lifetimes(struct tm_manager *manager);

/* Fails with the tensor's name, or its place in the order, before `what`. */
int tmi_manager_fail(const struct tm_manager *manager, const struct tm_tensor *tensor, int error,
		     const char *what);

/* manager.c */

/* 0 if a release would succeed now. */
int tmi_manager_check_release(const struct tm_manager *manager);

/* hold.c */

/* Keeps an allocator, which may be NULL, as a tensor does. */
int tmi_allocator_hold(struct tm_allocator *allocator);
void tmi_allocator_let_go(struct tm_allocator *allocator);

/* Brackets a call to a user's function, which may fail with or without a message of ours. */
void tmi_callback_begin(void);
int tmi_callback_end(int result, const char *name);

#endif
