/* SPDX-License-Identifier: GPL-2.0-only */
/* Short ways to make, fill and check tensors. Each aborts if a call that must work fails. */
#ifndef TESTS_TENSORS_H
#define TESTS_TENSORS_H

#include "tests/common/allocators.h"

static inline void must_work(int result)
{
	if (!result)
		return;
	fprintf(stderr, "# %s\n", tm_error_message());
	abort();
}

static inline struct tm_desc desc_of(enum tm_type type, enum tm_format format, int rank,
				     const int64_t *dims)
{
	struct tm_desc desc;

	must_work(tm_desc_init(&desc, type, format, rank, dims));
	return desc;
}

static inline struct tm_tensor *tensor_of(const struct tm_tensor_opts *opts, struct tm_desc desc)
{
	struct tm_tensor *tensor;

	must_work(tm_tensor_create(&desc, opts, &tensor));
	return tensor;
}

#define DESC(type, format, ...) desc_of(type, format, TM_DIMS(__VA_ARGS__))
#define BYTES(...) DESC(TM_U8, TM_PLAIN, __VA_ARGS__)
#define AT(...) ((const int64_t[]){ __VA_ARGS__ })

static inline struct tm_tensor *slice_of(struct tm_tensor *parent, const int64_t *origin,
					 const int64_t *dims)
{
	struct tm_tensor *view;

	must_work(tm_tensor_slice(parent, origin, dims, &view));
	return view;
}

static inline void fill_tensor(struct tm_tensor *tensor, uint8_t value)
{
	void *data;

	must_work(tm_tensor_map(tensor, TM_WRITE, TM_NO_WAIT, &data));
	memset(data, value, tm_tensor_desc(tensor)->size);
	must_work(tm_tensor_unmap(tensor));
}

static inline bool tensor_is_all(struct tm_tensor *tensor, uint8_t value)
{
	void *data;
	bool same;

	must_work(tm_tensor_map(tensor, TM_READ, TM_NO_WAIT, &data));
	same = all_bytes_are(data, tm_tensor_desc(tensor)->size, value);
	must_work(tm_tensor_unmap(tensor));
	return same;
}

/* The result of a map that does not wait, which is ended at once. */
static inline int try_map(struct tm_tensor *tensor, enum tm_access access)
{
	void *data;
	const int error = tm_tensor_map(tensor, access, TM_NO_WAIT, &data);

	return error ? error : tm_tensor_unmap(tensor);
}

static inline void unref_all(struct tm_tensor *const *tensors, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tm_tensor_unref(tensors[i]);
}

#define UNREF(...)                                                \
	do {                                                      \
		struct tm_tensor *const all_[] = { __VA_ARGS__ }; \
		unref_all(all_, ARRAY_SIZE(all_));                \
	} while (0)

#endif
