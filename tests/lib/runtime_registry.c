// SPDX-License-Identifier: GPL-2.0-only
/* Factories, and the registry that holds them. */
#include <libtm/registry.h>

#include "tests/common/tensors.h"

#define BOTH (TM_SOURCE_HOST | TM_SOURCE_DMABUF)

static struct tm_tensor *made_by(struct tm_factory *factory, struct tm_desc desc, bool managed)
{
	struct tm_tensor *tensor;

	must_work(tm_factory_create_tensor(factory, &desc, managed, &tensor));
	return tensor;
}

FIXTURE(registry)
{
	struct tm_registry *registry;
};

FIXTURE_SETUP(registry)
{
	ASSERT_OK(tm_registry_create(&self->registry));
}

FIXTURE_TEARDOWN(registry)
{
	tm_registry_destroy(self->registry);
}

static struct tm_factory *add(struct tm_registry *registry, const char *id,
			      struct tm_factory_opts opts)
{
	struct tm_factory *factory;

	opts.struct_size = sizeof(opts);
	must_work(tm_factory_create(id, &opts, &factory));
	must_work(tm_registry_add_factory(registry, factory));
	return factory;
}

#define ADD(id, ...) add(self->registry, id, (struct tm_factory_opts){ __VA_ARGS__ })

TEST_F(backend, each_backend_has_a_factory_whose_masks_are_true)
{
	const bool exports = self->capabilities & TM_CAN_EXPORT;
	TM_OPTS(tm_allocator_info, info);
	struct tm_tensor *plain, *managed, *sub;
	struct tm_factory *factory;
	int fd = -1;

	ASSERT_OK(tm_factory_create_builtin(tm_backend_name(variant->id), &factory));
	EXPECT_STREQ(tm_backend_name(variant->id), tm_factory_id(factory));
	EXPECT_EQ(BOTH, tm_factory_import_sources(factory));
	EXPECT_EQ(exports ? BOTH : TM_SOURCE_HOST, tm_factory_export_sources(factory));
	plain = made_by(factory, BYTES(4, 4), false);
	managed = made_by(factory, BYTES(4, 4), true);
	ASSERT_OK(tm_factory_create_subtensor(factory, managed, AT(1, 1), AT(2, 2), &sub));
	EXPECT_EQ(managed, tm_tensor_parent(sub));
	EXPECT_EQ(-ENODATA, try_map(sub, TM_WRITE));
	EXPECT_FAILS(EINVAL, "no lifetime", tm_manager_acquire(tm_factory_manager(factory)));
	ASSERT_OK(tm_manager_keep(tm_factory_manager(factory), managed));
	ASSERT_OK(tm_manager_acquire(tm_factory_manager(factory)));
	tm_factory_destroy(factory);

	EXPECT_EQ(0, try_map(sub, TM_WRITE) | try_map(plain, TM_WRITE));
	ASSERT_OK(tm_allocator_info(tm_tensor_allocator(plain), &info));
	EXPECT_EQ(variant->id, info.backend);
	EXPECT_EQ(exports, !tm_tensor_export(plain, TM_READ_WRITE, &fd, NULL));
	if (exports)
		close(fd);
	UNREF(plain, managed, sub);
}

TEST(the_import_factory_never_allocates)
{
	const struct tm_desc desc = BYTES(4);
	struct tm_factory *factory;
	struct tm_tensor *tensor;

	EXPECT_FAILS(ENOENT, "memfd", tm_factory_create_builtin("auto", &factory));
	ASSERT_OK(tm_factory_create_builtin("import", &factory));
	EXPECT_EQ(NULL, tm_factory_manager(factory));
	EXPECT_EQ(-ENOTSUP, tm_factory_create_tensor(factory, &desc, true, &tensor));
	tensor = made_by(factory, desc, false);
	EXPECT_EQ(-ENODATA, try_map(tensor, TM_WRITE));
	ASSERT_OK(tm_tensor_import(tensor, tm_source_const_host("aaaa", 4)));
	EXPECT_TRUE(tensor_is_all(tensor, 'a'));
	tm_factory_destroy(factory);
	tm_tensor_unref(tensor);
}

TEST_F(registry, a_factorys_requirements_hold_for_tensors_and_subtensors)
{
	TM_OPTS(tm_requirements, needs, .alignment = 96, .row_multiple = 256);
	const TM_OPTS(tm_factory_opts, opts, .requirements = &needs);
	struct tm_tensor *tensor, *sub;
	struct tm_factory *factory;

	EXPECT_EQ(-EINVAL, tm_factory_create("npu", &opts, &factory));
	EXPECT_EQ(-EINVAL, tm_factory_create("", NULL, &factory));
	needs.alignment = 128;
	factory = ADD("npu", .requirements = &needs);
	needs.row_multiple = 1;
	tensor = made_by(factory, BYTES(4, 100), true);
	EXPECT_EQ(256, tm_tensor_desc(tensor)->strides[0]);
	EXPECT_FAILS(ENOTSUP, "128",
		     tm_factory_create_subtensor(factory, tensor, AT(1, 64), AT(1, 8), &sub));
	ASSERT_OK(tm_factory_create_subtensor(factory, tensor, AT(1, 0), AT(1, 8), &sub));
	UNREF(tensor, sub);
}

struct packer {
	int result, destroyed;
};

/* A backend that stores every image in blocks of four channels. */
static int packer_create(void *context, const struct tm_desc *desc,
			 const struct tm_tensor_opts *opts, bool managed, struct tm_tensor **out)
{
	struct tm_desc packed = *desc;

	(void)managed;
	if (((struct packer *)context)->result)
		return ((struct packer *)context)->result;
	return tm_desc_set_format(&packed, TM_NC4HW4) ?: tm_tensor_create(&packed, opts, out);
}

static void packer_destroy(void *context)
{
	((struct packer *)context)->destroyed++;
}

static const TM_OPTS(tm_factory_ops, packer_ops, .import_sources = TM_SOURCE_HOST,
		     .create_tensor = packer_create, .destroy = packer_destroy);

TEST(a_users_own_factory_makes_its_own_tensors)
{
	const struct tm_desc flat = BYTES(4);
	struct packer packer = { 0 };
	struct tm_tensor *tensor, *other;
	struct tm_factory *factory;

	EXPECT_EQ(-EINVAL, tm_factory_create_custom("packer", NULL, NULL, NULL, &factory));
	EXPECT_EQ(-EINVAL, tm_factory_create_custom(NULL, NULL, &packer_ops, &packer, &factory));
	ASSERT_OK(tm_factory_create_custom("packer", NULL, &packer_ops, &packer, &factory));
	tensor = made_by(factory, DESC(TM_F32, TM_NCHW, 1, 1, 4, 4), true);
	EXPECT_EQ(256, tm_tensor_desc(tensor)->size);
	EXPECT_EQ(TM_SOURCE_HOST, tm_tensor_import_sources(tensor));
	EXPECT_EQ(0, tm_factory_export_sources(factory));
	EXPECT_EQ(-ENOTSUP, tm_factory_create_subtensor(factory, tensor, AT(0, 0, 0, 0),
							AT(1, 1, 1, 1), &other));
	EXPECT_FAILS(EINVAL, "NC4HW4", tm_factory_create_tensor(factory, &flat, false, &other));
	packer.result = -EIO;
	EXPECT_FAILS(EIO, "Input/output", tm_factory_create_tensor(factory, &flat, false, &other));
	tm_factory_destroy(factory);
	EXPECT_EQ(1, packer.destroyed);
	tm_tensor_unref(tensor);
}

TEST_F(registry, a_duplicate_id_keeps_the_first)
{
	struct tm_factory *first = ADD("cpu", .flags = TM_TENSOR_NO_DMABUF_IMPORT), *second;
	struct tm_registry *other;

	ASSERT_OK(tm_factory_create("cpu", NULL, &second));
	EXPECT_FAILS(EEXIST, "\"cpu\"", tm_registry_add_factory(self->registry, second));
	EXPECT_EQ(NULL, tm_registry_factory(self->registry, 1));
	EXPECT_EQ(NULL, tm_registry_manager(self->registry, 1));
	tm_factory_destroy(second);
	ASSERT_OK(tm_registry_create(&other));
	EXPECT_EQ(-EBUSY, tm_registry_add_factory(other, first));
	tm_registry_destroy(other);
	tm_factory_destroy(first);

	EXPECT_EQ(first, tm_registry_find(self->registry, "cpu", 0));
	EXPECT_EQ(first, tm_registry_find(self->registry, "cpu", TM_SOURCE_HOST));
	EXPECT_REFUSED(ENOENT, "import", tm_registry_find(self->registry, "cpu", TM_SOURCE_DMABUF));
	EXPECT_REFUSED(ENOENT, "gpu", tm_registry_find(self->registry, "gpu", 0));
}

TEST_F(registry, managers_are_shared_and_listed_once_in_order)
{
	struct tm_factory *first = ADD("a", 0), *third;
	struct tm_manager *shared;

	ASSERT_OK(tm_manager_create(NULL, &shared));
	ASSERT_OK(tm_registry_add_manager(self->registry, shared));
	ASSERT_OK(tm_registry_add_manager(self->registry, shared));
	ADD("b", .manager = shared);
	tm_manager_unref(shared);
	third = ADD("c", 0);
	EXPECT_EQ(third, tm_registry_factory(self->registry, 2));
	EXPECT_EQ(tm_factory_manager(first), tm_registry_manager(self->registry, 0));
	EXPECT_EQ(shared, tm_registry_manager(self->registry, 1));
	EXPECT_EQ(tm_factory_manager(third), tm_registry_manager(self->registry, 2));
	EXPECT_EQ(NULL, tm_registry_manager(self->registry, 3));
}

TEST_F(registry, looking_up_a_pair_changes_nothing)
{
	struct tm_factory *importer = ADD("import", .flags = TM_TENSOR_NEVER_ALLOCATE);

	ADD("copy", .flags = TM_TENSOR_NO_HOST_IMPORT | TM_TENSOR_NO_DMABUF_IMPORT);
	EXPECT_REFUSED(ENOENT, "paired", tm_registry_find_paired(self->registry, "copy"));
	EXPECT_REFUSED(ENOENT, "nobody", tm_registry_find_paired(self->registry, "nobody"));
	EXPECT_EQ(NULL, tm_registry_factory(self->registry, 2));
	EXPECT_EQ(-ENOENT, tm_registry_pair(self->registry, "copy", "nobody"));
	EXPECT_EQ(-EINVAL, tm_registry_pair(self->registry, "import", "copy"));
	ASSERT_OK(tm_registry_pair(self->registry, "copy", "import"));
	EXPECT_EQ(importer, tm_registry_find_paired(self->registry, "copy"));
	EXPECT_EQ(NULL, tm_registry_find_paired(self->registry, "import"));
}

TEST_F(registry, all_managers_are_acquired_and_released_or_none)
{
	struct tm_factory *first = ADD("a", 0), *second = ADD("b", 0);
	struct tm_tensor *a = made_by(first, BYTES(64), true),
			 *b = made_by(second, BYTES(64), true);
	void *data;

	ASSERT_OK(tm_manager_keep(tm_factory_manager(first), a));
	EXPECT_FAILS(EINVAL, "manager 1", tm_registry_acquire(self->registry));
	EXPECT_EQ(NULL, tm_tensor_data(a));
	ASSERT_OK(tm_manager_keep(tm_factory_manager(second), b));
	ASSERT_OK(tm_registry_acquire(self->registry));
	EXPECT_EQ(-EALREADY, tm_registry_acquire(self->registry));
	ASSERT_OK(tm_tensor_map(a, TM_WRITE, TM_FOREVER, &data));
	EXPECT_EQ(-EBUSY, tm_registry_release(self->registry));
	EXPECT_NE(NULL, tm_tensor_data(b));
	ASSERT_OK(tm_tensor_unmap(a));
	ASSERT_OK(tm_registry_release(self->registry));
	EXPECT_TRUE(!tm_tensor_data(a) && !tm_tensor_data(b));
	UNREF(a, b);
}

static struct tm_route route_of(const struct tm_registry *registry, const char *from,
				const char *to, struct tm_tensor *tensor)
{
	TM_OPTS(tm_route, route);

	must_work(tm_registry_route(registry, from, to, tensor, &route));
	return route;
}

TEST_F(registry, routes_follow_masks_and_pairs)
{
	struct tm_factory *cpu = ADD("cpu", 0),
			  *gpu = ADD("gpu", .flags = TM_TENSOR_NO_HOST_IMPORT);
	struct tm_factory *importer = ADD("gpu-import", .flags = TM_TENSOR_NEVER_ALLOCATE);
	struct tm_route route = route_of(self->registry, "cpu", "cpu", NULL);

	EXPECT_TRUE(route.kind == TM_ROUTE_DIRECT && route.factory == cpu && !route.source);
	route = route_of(self->registry, "gpu", "cpu", NULL);
	EXPECT_TRUE(route.kind == TM_ROUTE_IMPORT && route.source == TM_SOURCE_HOST);
	route = route_of(self->registry, "cpu", "gpu", NULL);
	EXPECT_TRUE(route.kind == TM_ROUTE_COPY && route.factory == gpu && !route.source);
	route = route_of(self->registry, "gpu-import", "gpu", NULL);
	EXPECT_TRUE(route.kind == TM_ROUTE_IMPORT && route.source == TM_SOURCE_DMABUF);
	ASSERT_OK(tm_registry_pair(self->registry, "gpu", "gpu-import"));
	route = route_of(self->registry, "cpu", "gpu", NULL);
	EXPECT_TRUE(route.kind == TM_ROUTE_IMPORT && route.factory == importer);

	ADD("display", .flags = TM_TENSOR_NEVER_ALLOCATE | TM_TENSOR_NO_HOST_IMPORT);
	EXPECT_EQ(-ENOTSUP, tm_registry_route(self->registry, "cpu", "display", NULL, &route));
	EXPECT_FAILS(ENOENT, "dsp", tm_registry_route(self->registry, "dsp", "cpu", NULL, &route));
}

TEST_F(registry, a_tensors_route_says_import_only_where_sharing_works)
{
	static struct packer packer;
	const TM_OPTS(tm_requirements, rows, .row_multiple = 64);
	const TM_OPTS(tm_requirements, aligned, .alignment = 64);
	const TM_OPTS(tm_requirements, contiguous, .contiguous = 1);
	struct tm_factory *cpu = ADD("cpu", 0), *packing;
	struct tm_tensor *wide = made_by(cpu, DESC(TM_F32, TM_NCHW, 1, 2, 2, 16), false);
	struct tm_tensor *narrow = made_by(cpu, DESC(TM_F32, TM_NCHW, 1, 2, 2, 10), false);
	struct tm_tensor *shifted = slice_of(wide, AT(0, 0, 0, 1), AT(1, 1, 1, 8));
	const struct {
		struct tm_tensor *tensor;
		const char *to;
		enum tm_route_kind kind;
	} cases[] = {
		{ wide, "rows", TM_ROUTE_IMPORT },    { narrow, "rows", TM_ROUTE_COPY },
		{ wide, "aligned", TM_ROUTE_IMPORT }, { shifted, "aligned", TM_ROUTE_COPY },
		{ wide, "cma", TM_ROUTE_COPY },	      { wide, "packer", TM_ROUTE_COPY },
	};

	ADD("rows", .requirements = &rows);
	ADD("aligned", .requirements = &aligned);
	ADD("cma", .requirements = &contiguous);
	ASSERT_OK(tm_factory_create_custom("packer", NULL, &packer_ops, &packer, &packing));
	ASSERT_OK(tm_registry_add_factory(self->registry, packing));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct tm_route route =
			route_of(self->registry, "cpu", cases[i].to, cases[i].tensor);
		struct tm_tensor *receiver =
			made_by(route.factory, *tm_tensor_desc(cases[i].tensor), false);

		EXPECT_EQ(cases[i].kind, route.kind) TH_LOG("case %zu", i);
		EXPECT_EQ(route.kind == TM_ROUTE_IMPORT,
			  !tm_tensor_share(receiver, cases[i].tensor, NULL));
		tm_tensor_unref(receiver);
	}
	UNREF(wide, narrow, shifted);
}

TEST_F(backend, only_an_exportable_tensor_is_routed_as_a_dmabuf)
{
	struct tm_tensor *plain, *managed;
	struct tm_registry *registry;
	struct tm_factory *cpu;

	NEED_EXPORTS();
	ASSERT_OK(tm_registry_create(&registry));
	cpu = add(registry, "cpu",
		  (struct tm_factory_opts){ .allocator = self->allocator,
					    .flags = TM_TENSOR_SHAREABLE });
	add(registry, "gpu", (struct tm_factory_opts){ .flags = TM_TENSOR_NO_HOST_IMPORT });
	plain = made_by(cpu, BYTES(64), false);
	managed = made_by(cpu, BYTES(64), true);
	EXPECT_EQ(TM_SOURCE_DMABUF, route_of(registry, "cpu", "gpu", plain).source);
	EXPECT_EQ(TM_ROUTE_COPY, route_of(registry, "cpu", "gpu", managed).kind);
	UNREF(plain, managed);
	tm_registry_destroy(registry);
}

TEST_HARNESS_MAIN
