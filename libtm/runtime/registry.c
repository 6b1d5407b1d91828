// SPDX-License-Identifier: MIT
/* A runtime has a handful of factories and managers, so each kind is a plain list. */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/sized.h"
#include "libtm/runtime/runtime.h"

struct list {
	void **items;
	size_t count;
};

struct tm_registry {
	struct list factories;
	struct list managers;
};

static int make_room(struct list *list)
{
	void **const items = reallocarray(list->items, list->count + 1, sizeof(*items));

	if (!items)
		return tmi_fail_nomem();
	list->items = items;
	return 0;
}

int tm_registry_create(struct tm_registry **out)
{
	struct tm_registry *const registry = calloc(1, sizeof(*registry));

	if (!registry)
		return tmi_fail_nomem();
	*out = registry;
	return 0;
}

void tm_registry_destroy(struct tm_registry *registry)
{
	if (!registry)
		return;
	while (registry->managers.count)
		tm_manager_unref(registry->managers.items[--registry->managers.count]);
	while (registry->factories.count) {
		struct tm_factory *const factory =
			registry->factories.items[--registry->factories.count];

		factory->registered = false;
		tm_factory_destroy(factory);
	}
	free(registry->managers.items);
	free(registry->factories.items);
	free(registry);
}

struct tm_factory *tm_registry_factory(const struct tm_registry *registry, size_t index)
{
	return index < registry->factories.count ? registry->factories.items[index] : NULL;
}

struct tm_manager *tm_registry_manager(const struct tm_registry *registry, size_t index)
{
	return index < registry->managers.count ? registry->managers.items[index] : NULL;
}

static struct tm_factory *look_up(const struct tm_registry *registry, const char *id)
{
	struct tm_factory *factory = NULL;

	for (size_t i = 0; id && (factory = tm_registry_factory(registry, i)); i++)
		if (!strcmp(factory->id, id))
			break;
	return factory;
}

int tm_registry_add_manager(struct tm_registry *registry, struct tm_manager *manager)
{
	int err = tmi_manager_check_own(manager);

	for (size_t i = 0; i < registry->managers.count; i++)
		if (registry->managers.items[i] == manager)
			return err;
	if (!err)
		err = make_room(&registry->managers);
	if (!err)
		registry->managers.items[registry->managers.count++] = tm_manager_ref(manager);
	return err;
}

int tm_registry_add_factory(struct tm_registry *registry, struct tm_factory *factory)
{
	int err;

	if (!factory)
		return tmi_fail(EINVAL, "the factory is NULL");
	if (look_up(registry, factory->id))
		return tmi_fail(EEXIST, "the registry has a factory \"%s\", and keeps that one",
				factory->id);
	if (factory->registered)
		return tmi_fail(EBUSY, "another registry owns factory \"%s\"", factory->id);
	err = make_room(&registry->factories);
	if (!err && factory->manager)
		err = tm_registry_add_manager(registry, factory->manager);
	if (err)
		return err;
	registry->factories.items[registry->factories.count++] = factory;
	factory->registered = true;
	return 0;
}

struct tm_factory *tm_registry_find(const struct tm_registry *registry, const char *id,
				    uint32_t sources)
{
	struct tm_factory *const factory = look_up(registry, id);

	if (!factory)
		tmi_error_set(ENOENT, "the registry has no factory \"%s\"", id ? id : "");
	else if (sources & ~factory->ops.import_sources)
		tmi_error_set(ENOENT, "factory \"%s\" does not import that source", id);
	else
		return factory;
	return NULL;
}

int tm_registry_pair(struct tm_registry *registry, const char *copy_id, const char *import_id)
{
	struct tm_factory *const copier = tm_registry_find(registry, copy_id, 0);
	struct tm_factory *const importer = tm_registry_find(registry, import_id, 0);

	if (!copier || !importer)
		return -ENOENT;
	if (!importer->ops.import_sources)
		return tmi_fail(EINVAL, "factory \"%s\" imports nothing", import_id);
	copier->paired = importer;
	return 0;
}

struct tm_factory *tm_registry_find_paired(const struct tm_registry *registry, const char *copy_id)
{
	const struct tm_factory *const copier = tm_registry_find(registry, copy_id, 0);

	if (copier && !copier->paired)
		tmi_error_set(ENOENT, "factory \"%s\" is paired with no import factory", copy_id);
	return copier ? copier->paired : NULL;
}

static void release_first(struct tm_registry *registry, size_t count)
{
	while (count--)
		tm_manager_release(registry->managers.items[count]);
}

static int blame_manager(int err, size_t index)
{
	return tmi_fail(-err, "manager %zu: %s", index, tm_error_message());
}

int tm_registry_acquire(struct tm_registry *registry)
{
	for (size_t i = 0; i < registry->managers.count; i++) {
		const int err = tm_manager_acquire(registry->managers.items[i]);

		if (err) {
			release_first(registry, i);
			return blame_manager(err, i);
		}
	}
	return 0;
}

int tm_registry_release(struct tm_registry *registry)
{
	for (size_t i = 0; i < registry->managers.count; i++) {
		const int err = tmi_manager_check_release(registry->managers.items[i]);

		if (err)
			return blame_manager(err, i);
	}
	release_first(registry, registry->managers.count);
	return 0;
}

/* Sets `source` to the kind by which `to` can import, or leaves it 0. */
static int find_source(const struct tm_factory *from, struct tm_factory *to,
		       struct tm_tensor *tensor, uint32_t *source)
{
	uint32_t sources = from->ops.export_sources & to->ops.import_sources;

	if (sources && tensor) {
		struct tm_tensor *receiver;
		const int err = tm_factory_create_tensor(to, &tensor->desc, false, &receiver);

		if (err)
			return err;
		if (!tmi_tensor_is_exportable(tensor->root))
			sources &= ~(uint32_t)TM_SOURCE_DMABUF;
		if (!tmi_desc_can_serve_as(&tensor->desc, &receiver->desc) ||
		    tmi_tensor_check_memory_suits(tensor, receiver))
			sources = 0;
		tm_tensor_unref(receiver);
	}
	/* Host memory comes first, as it needs no system call. */
	*source = sources & TM_SOURCE_HOST ? TM_SOURCE_HOST : sources;
	return 0;
}

static int find_route(const struct tm_factory *from, struct tm_factory *to,
		      struct tm_tensor *tensor, struct tm_route *route)
{
	struct tm_factory *const importers[] = { to->paired, to };

	route->kind = TM_ROUTE_IMPORT;
	for (size_t i = !to->paired; i < ARRAY_SIZE(importers); i++) {
		const int err = find_source(from, importers[i], tensor, &route->source);

		route->factory = importers[i];
		if (err || route->source)
			return err;
	}
	route->kind = TM_ROUTE_COPY;
	if (to->tensor_opts.flags & TM_TENSOR_NEVER_ALLOCATE)
		return tmi_fail(ENOTSUP, "this takes a copy, and factory \"%s\" only imports",
				to->id);
	return 0;
}

int tm_registry_route(const struct tm_registry *registry, const char *from_id, const char *to_id,
		      struct tm_tensor *tensor, struct tm_route *route)
{
	const struct tm_factory *const from = tm_registry_find(registry, from_id, 0);
	struct tm_factory *const to = tm_registry_find(registry, to_id, 0);
	TM_OPTS(tm_route, found, .kind = TM_ROUTE_DIRECT, .factory = to);
	int err = 0;

	if (!from || !to)
		return -ENOENT;
	if (tensor)
		err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_known(tensor);
	if (!err && from != to)
		err = find_route(from, to, tensor, &found);
	return err ? err : tmi_sized_write(route, &found);
}
