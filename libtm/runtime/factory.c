// SPDX-License-Identifier: MIT
/* Factories. The built-in ones are a table of functions like any other. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "libtm/base/sized.h"
#include "libtm/runtime/runtime.h"

#define ALL_SOURCES (TM_SOURCE_HOST | TM_SOURCE_DMABUF)
#define IMPORT_ONLY_ID "import"

static int create_plain_tensor(void *context, const struct tm_desc *desc,
			       const struct tm_tensor_opts *opts, bool managed,
			       struct tm_tensor **out)
{
	(void)context;
	(void)managed;
	return tm_tensor_create(desc, opts, out);
}

static int create_slice(void *context, struct tm_tensor *parent, const int64_t *origin,
			const int64_t *dims, struct tm_tensor **out)
{
	(void)context;
	return tm_tensor_slice(parent, origin, dims, out);
}

static bool is_users_own(const struct tm_factory *factory)
{
	return factory->ops.create_tensor != create_plain_tensor;
}

/* A trial tensor finds what is wrong with them now, and not at every use. */
static int take_tensor_opts(struct tm_factory *factory, const struct tm_factory_opts *opts)
{
	const TM_OPTS(tm_tensor_opts, ours, .allocator = opts->allocator, .flags = opts->flags,
		      .requirements = opts->requirements ? &factory->requirements : NULL);
	struct tm_tensor *trial = NULL;
	struct tm_desc desc;
	int err = tmi_sized_read(&factory->requirements, opts->requirements);

	factory->requirements.struct_size = sizeof(factory->requirements);
	if (!err)
		err = tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_UNKNOWN, NULL);
	if (!err)
		err = tm_tensor_create(&desc, &ours, &trial) ?: tmi_allocator_hold(opts->allocator);
	if (!err)
		factory->tensor_opts = ours;
	tm_tensor_unref(trial);
	return err;
}

static int take_manager(struct tm_factory *factory, const struct tm_factory_opts *opts)
{
	const TM_OPTS(tm_manager_opts, manager_opts, .allocator = opts->allocator);

	factory->manager = tm_manager_ref(opts->manager);
	if (factory->manager || opts->flags & TM_TENSOR_NEVER_ALLOCATE)
		return 0;
	return tm_manager_create(&manager_opts, &factory->manager);
}

static int create(const char *id, const struct tm_factory_opts *opts,
		  const struct tm_factory_ops *ops, void *context, struct tm_factory **out)
{
	struct tm_factory *factory;
	int err;

	if (!id || !*id)
		return tmi_fail(EINVAL, "a factory needs an id");
	factory = calloc(1, sizeof(*factory) + strlen(id) + 1);
	if (!factory)
		return tmi_fail_nomem();
	memcpy(factory->id, id, strlen(id) + 1);
	err = take_tensor_opts(factory, opts) ?: take_manager(factory, opts);
	if (err) {
		tm_factory_destroy(factory);
		return err;
	}
	factory->ops = *ops;
	factory->context = context;
	*out = factory;
	return 0;
}

int tm_factory_create_custom(const char *id, const struct tm_factory_opts *opts,
			     const struct tm_factory_ops *ops, void *context,
			     struct tm_factory **out)
{
	struct tm_factory_opts our_opts;
	struct tm_factory_ops our_ops;
	const int err = tmi_sized_read(&our_opts, opts) ?: tmi_sized_read(&our_ops, ops);

	if (err)
		return err;
	if (!our_ops.create_tensor)
		return tmi_fail(EINVAL, "a factory's table needs `create_tensor`");
	if ((our_ops.import_sources | our_ops.export_sources) & ~(uint32_t)ALL_SOURCES)
		return tmi_fail(EINVAL, "a factory's masks are made of enum tm_source_kind");
	if (!(our_ops.import_sources & TM_SOURCE_HOST))
		our_opts.flags |= TM_TENSOR_NO_HOST_IMPORT;
	if (!(our_ops.import_sources & TM_SOURCE_DMABUF))
		our_opts.flags |= TM_TENSOR_NO_DMABUF_IMPORT;
	return create(id, &our_opts, &our_ops, context, out);
}

/* A tensor can give out a dma-buf that it allocated, or that it imported. */
static int find_export_sources(const struct tm_factory_opts *opts, struct tm_factory_ops *ops)
{
	struct tm_allocator *allocator = opts->allocator;
	TM_OPTS(tm_allocator_info, info);
	int err = 0;

	ops->export_sources = TM_SOURCE_HOST;
	if (opts->flags & TM_TENSOR_NEVER_ALLOCATE) {
		ops->export_sources |= ops->import_sources;
		return 0;
	}
	if (!allocator && !(opts->flags & TM_TENSOR_SHAREABLE))
		return 0;
	if (!allocator)
		err = tm_allocator_default(&allocator);
	if (!err)
		err = tm_allocator_info(allocator, &info);
	if (err || !(opts->flags & TM_TENSOR_SHAREABLE || info.flags & TM_MEMORY_SHAREABLE))
		return err;
	if (!(info.capabilities & TM_CAN_EXPORT))
		return tmi_fail(ENOTSUP, "the factory's allocator has no shareable memory: "
					 "load the tm module or udmabuf");
	ops->export_sources |= TM_SOURCE_DMABUF;
	return 0;
}

int tm_factory_create(const char *id, const struct tm_factory_opts *opts, struct tm_factory **out)
{
	TM_OPTS(tm_factory_ops, ops, .create_tensor = create_plain_tensor,
		.create_subtensor = create_slice);
	struct tm_factory_opts ours;
	const int err = tmi_sized_read(&ours, opts);

	if (err)
		return err;
	ops.import_sources = tmi_import_sources_of(ours.flags);
	return find_export_sources(&ours, &ops) ?: create(id, &ours, &ops, NULL, out);
}

static int create_for_backend(enum tm_backend backend, struct tm_factory **out)
{
	const TM_OPTS(tm_allocator_opts, allocator_opts, .backend = backend);
	TM_OPTS(tm_factory_opts, opts);
	TM_OPTS(tm_allocator_info, info);
	int err = tm_allocator_create(&allocator_opts, &opts.allocator);

	if (err)
		return err;
	err = tm_allocator_info(opts.allocator, &info);
	opts.flags = info.capabilities & TM_CAN_EXPORT ? TM_TENSOR_SHAREABLE : 0;
	if (!err)
		err = tm_factory_create(tm_backend_name(backend), &opts, out);
	if (err)
		tm_allocator_destroy(opts.allocator);
	else
		(*out)->own_allocator = opts.allocator;
	return err;
}

int tm_factory_create_builtin(const char *id, struct tm_factory **out)
{
	const TM_OPTS(tm_factory_opts, import_only, .flags = TM_TENSOR_NEVER_ALLOCATE);

	if (id && !strcmp(id, IMPORT_ONLY_ID))
		return tm_factory_create(id, &import_only, out);
	for (enum tm_backend backend = TM_BACKEND_TM; id && backend < TM_BACKEND_CUSTOM; backend++)
		if (!strcmp(id, tm_backend_name(backend)))
			return create_for_backend(backend, out);
	return tmi_fail(ENOENT, "no built-in factory is \"%s\": use tm, memfd, dma-heap or import",
			id ? id : "");
}

void tm_factory_destroy(struct tm_factory *factory)
{
	if (!factory || factory->registered)
		return;
	tm_manager_unref(factory->manager);
	if (factory->ops.destroy)
		factory->ops.destroy(factory->context);
	tmi_allocator_let_go(factory->tensor_opts.allocator);
	tm_allocator_destroy(factory->own_allocator);
	free(factory);
}

const char *tm_factory_id(const struct tm_factory *factory)
{
	return factory->id;
}

struct tm_manager *tm_factory_manager(const struct tm_factory *factory)
{
	return factory->manager;
}

uint32_t tm_factory_import_sources(const struct tm_factory *factory)
{
	return factory->ops.import_sources;
}

uint32_t tm_factory_export_sources(const struct tm_factory *factory)
{
	return factory->ops.export_sources;
}

static int check_factory(const struct tm_factory *factory)
{
	if (!factory)
		return tmi_fail(EINVAL, "the factory is NULL");
	if (is_users_own(factory))
		tmi_callback_begin();
	return 0;
}

static int check_made(const struct tm_factory *factory, int result, const struct tm_tensor *tensor)
{
	if (result && is_users_own(factory))
		return tmi_callback_end(result, "the factory's own function");
	if (!result && !tensor)
		return tmi_fail(EINVAL, "factory \"%s\" returned 0, but no tensor", factory->id);
	return result;
}

static int give(int err, struct tm_tensor *tensor, struct tm_tensor **out)
{
	if (err)
		tm_tensor_unref(tensor);
	else
		*out = tensor;
	return err;
}

int tm_factory_create_tensor(struct tm_factory *factory, const struct tm_desc *desc, bool managed,
			     struct tm_tensor **out)
{
	struct tm_tensor *tensor = NULL;
	int err = check_factory(factory);

	if (err)
		return err;
	if (managed && !factory->manager)
		return tmi_fail(ENOTSUP, "factory \"%s\" only imports, and has no manager",
				factory->id);
	err = factory->ops.create_tensor(factory->context, desc, &factory->tensor_opts, managed,
					 &tensor);
	err = check_made(factory, err, tensor);
	if (err)
		return err;
	return give(managed ? tmi_manager_add(factory->manager, tensor) : 0, tensor, out);
}

int tm_factory_create_subtensor(struct tm_factory *factory, struct tm_tensor *parent,
				const int64_t *origin, const int64_t *dims, struct tm_tensor **out)
{
	struct tm_tensor *view = NULL;
	int err = check_factory(factory);

	if (err)
		return err;
	if (!factory->ops.create_subtensor)
		return tmi_fail(ENOTSUP, "factory \"%s\" makes no sub-tensors", factory->id);
	err = factory->ops.create_subtensor(factory->context, parent, origin, dims, &view);
	err = check_made(factory, err, view);
	if (err)
		return err;
	if (tmi_tensor_sure_alignment(view) < factory->requirements.alignment)
		err = tmi_fail(ENOTSUP,
			       "the sub-tensor would not be aligned to the %" PRIu64
			       " bytes that factory \"%s\" requires",
			       factory->requirements.alignment, factory->id);
	return give(err, view, out);
}
