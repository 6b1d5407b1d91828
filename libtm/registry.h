/* SPDX-License-Identifier: MIT */
/*
 * A registry holds a runtime's factories and memory managers.
 *
 * Any threads may make the calls that take a const registry; the others must have it to
 * themselves. Factories and managers that it returns are borrowed until it is destroyed.
 */
#ifndef LIBTM_REGISTRY_H
#define LIBTM_REGISTRY_H

#include <libtm/factory.h>

struct tm_registry;

TM_API int tm_registry_create(struct tm_registry **out);

/* Destroys its factories, and unrefs its managers. */
TM_API void tm_registry_destroy(struct tm_registry *registry);

/*
 * The registry owns the factory from now on, and adds its manager. -EEXIST if the id is taken:
 * the first is kept, and this one stays the caller's.
 */
TM_API int tm_registry_add_factory(struct tm_registry *registry, struct tm_factory *factory);

/* Takes a reference. Adding a manager again does nothing. */
TM_API int tm_registry_add_manager(struct tm_registry *registry, struct tm_manager *manager);

/* In the order in which they were added; NULL after the last. */
TM_API struct tm_factory *tm_registry_factory(const struct tm_registry *registry, size_t index);
TM_API struct tm_manager *tm_registry_manager(const struct tm_registry *registry, size_t index);

/* The factory with this id, if it imports all of `sources`, which may be 0. Else NULL and ENOENT. */
TM_API struct tm_factory *tm_registry_find(const struct tm_registry *registry, const char *id,
					   uint32_t sources);

/* Says which factory imports on behalf of one that copies, in place of any earlier pairing. */
TM_API int tm_registry_pair(struct tm_registry *registry, const char *copy_id,
			    const char *import_id);

/* The import factory of that pair, or NULL and ENOENT. */
TM_API struct tm_factory *tm_registry_find_paired(const struct tm_registry *registry,
						  const char *copy_id);

/* Every manager or none: acquired in order, and released in reverse. */
TM_API int tm_registry_acquire(struct tm_registry *registry);
TM_API int tm_registry_release(struct tm_registry *registry);

enum tm_route_kind {
	TM_ROUTE_DIRECT, /* use the tensor as it is */
	TM_ROUTE_IMPORT, /* export it, and import that: in one process, tm_tensor_share() */
	TM_ROUTE_COPY, /* tm_tensor_copy() */
};

struct tm_route {
	size_t struct_size;
	enum tm_route_kind kind;
	uint32_t source; /* for TM_ROUTE_IMPORT, one enum tm_source_kind; else 0 */
	struct tm_factory *factory; /* makes the tensor that receives */
};

/*
 * How `tensor`, of one factory, gets to another or to the import factory that is paired with that.
 * To compare layouts and requirements, it has the receiver make a tensor, and drops that. If
 * `tensor` is NULL, it goes by the masks alone. -ENOTSUP if it takes a copy and the receiver only
 * imports.
 */
TM_API int tm_registry_route(const struct tm_registry *registry, const char *from_id,
			     const char *to_id, struct tm_tensor *tensor, struct tm_route *route);

#endif
