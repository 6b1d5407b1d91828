/* SPDX-License-Identifier: MIT */
/*
 * A loan holds a reference to a tensor, and a map of it that the tensor's own unmaps cannot end.
 * Maps belong to handles, so it is one: a view that nobody is shown, and that has only what a map
 * looks at.
 */
#ifndef LIBTM_TENSOR_LOAN_H
#define LIBTM_TENSOR_LOAN_H

#include "libtm/tensor/handle.h"

/* The tensor is this process's, and its shape is known. */
static inline int tmi_loan_begin(struct tm_tensor *tensor, enum tm_access access, int timeout_ms,
				 void **data, struct tm_tensor **out)
{
	struct tm_tensor *const loan = tmi_handle_take();
	int err;

	if (unlikely(!loan))
		return tmi_fail_nomem();
	tmi_handle_clear(loan);
	loan->parent = tensor;
	loan->offset = tensor->offset;
	loan->root = tensor->root;
	loan->generation = tensor->generation;
	loan->desc.size = tensor->desc.size;
	err = tm_tensor_map(loan, access, timeout_ms, data);
	if (unlikely(err)) {
		tmi_handle_give(loan);
		return err;
	}
	atomic_fetch_add_explicit(&tensor->counts, 1, memory_order_relaxed);
	*out = loan;
	return 0;
}

static inline void tmi_loan_end(struct tm_tensor *loan)
{
	struct tm_tensor *const tensor = loan->parent;

	if (likely(!tmi_is_inherited(loan->generation)))
		tm_tensor_unmap(loan);
	tmi_handle_give(loan);
	tm_tensor_unref(tensor);
}

#endif
