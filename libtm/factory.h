/* SPDX-License-Identifier: MIT */
/*
 * A factory makes the tensors of one part of a runtime, such as an accelerator's backend, and says
 * what memory they can take in and give out.
 *
 * Any thread may use a factory, but making a managed tensor is a call on its manager.
 */
#ifndef LIBTM_FACTORY_H
#define LIBTM_FACTORY_H

#include <libtm/manager.h>

struct tm_factory;

struct tm_factory_opts {
	size_t struct_size;
	/* For each tensor, as in struct tm_tensor_opts. TM_TENSOR_NEVER_ALLOCATE only imports. */
	struct tm_allocator *allocator;
	const struct tm_requirements *requirements;
	uint64_t flags;
	/* It takes a reference. By default, a new one on `allocator`, unless it only imports. */
	struct tm_manager *manager;
};

/* `id` is copied. It imports what the flags allow, and exports dma-bufs if tensors are shareable. */
TM_API int tm_factory_create(const char *id, const struct tm_factory_opts *opts,
			     struct tm_factory **out);

/*
 * "tm", "memfd" and "dma-heap" have an allocator of that backend, and their unmanaged tensors are
 * shareable if it can export. "import" only imports.
 */
TM_API int tm_factory_create_builtin(const char *id, struct tm_factory **out);

/* A user's own factory. The functions return 0 or a negative errno. */
struct tm_factory_ops {
	size_t struct_size;
	uint32_t import_sources; /* enum tm_source_kind */
	uint32_t export_sources;
	/* `opts` are the factory's, for tm_tensor_create(). A managed tensor must get no storage. */
	int (*create_tensor)(void *context, const struct tm_desc *desc,
			     const struct tm_tensor_opts *opts, bool managed,
			     struct tm_tensor **out);
	/* Optional; without it, the factory makes no sub-tensors. */
	int (*create_subtensor)(void *context, struct tm_tensor *parent, const int64_t *origin,
				const int64_t *dims, struct tm_tensor **out);
	void (*destroy)(void *context); /* optional; its tensors may live on */
};

/* `ops` is copied. */
TM_API int tm_factory_create_custom(const char *id, const struct tm_factory_opts *opts,
				    const struct tm_factory_ops *ops, void *context,
				    struct tm_factory **out);

/* Its tensors stay valid. It does nothing to a factory that a registry owns. */
TM_API void tm_factory_destroy(struct tm_factory *factory);

/* Borrowed from the factory. The manager is NULL if it has none. */
TM_API const char *tm_factory_id(const struct tm_factory *factory);
TM_API struct tm_manager *tm_factory_manager(const struct tm_factory *factory);

/* Masks of enum tm_source_kind. A managed tensor is a dma-buf only if its manager's block is. */
TM_API uint32_t tm_factory_import_sources(const struct tm_factory *factory);
TM_API uint32_t tm_factory_export_sources(const struct tm_factory *factory);

/* A managed tensor is its manager's: begin its lifetime, or keep it, before that plans. */
TM_API int tm_factory_create_tensor(struct tm_factory *factory, const struct tm_desc *desc,
				    bool managed, struct tm_tensor **out);

/*
 * A view, as tm_tensor_slice() makes. -ENOTSUP if the factory makes none, or if this one would
 * not be as aligned as the factory requires: use a tensor and a copy.
 */
TM_API int tm_factory_create_subtensor(struct tm_factory *factory, struct tm_tensor *parent,
				       const int64_t *origin, const int64_t *dims,
				       struct tm_tensor **out);

#endif
