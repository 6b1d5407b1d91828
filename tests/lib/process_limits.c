// SPDX-License-Identifier: GPL-2.0-only
/* The defaults under the limits that a service manager, a batch system or mlockall() sets. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/common/process.h"
#include "tests/common/tensors.h"

TEST(default_allocators_fit_in_a_limited_address_space)
{
	const struct rlimit limit = { 1024 * MIB, 1024 * MIB };
	struct tm_allocator *second;
	struct tm_tensor *tensor;

	if (test_has_tag("sanitizer"))
		SKIP(return, "needs no sanitizer");
	ASSERT_EQ(0, setrlimit(RLIMIT_AS, &limit));
	tensor = tensor_of(NULL, BYTES(MIB));
	EXPECT_EQ(0, tm_tensor_allocate(tensor));
	ASSERT_OK(tm_allocator_create(NULL, &second));
	tm_allocator_destroy(second);
	tm_tensor_unref(tensor);
}

TEST(a_limit_on_file_size_refuses_a_memfd_block_and_sends_no_signal)
{
	const TM_OPTS(tm_allocator_opts, opts, .backend = TM_BACKEND_MEMFD);
	struct tm_allocator *allocator;
	struct rlimit before;
	void *large, *small;

	ASSERT_EQ(0, getrlimit(RLIMIT_FSIZE, &before));
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 8 * MIB, before.rlim_max }));
	ASSERT_OK(tm_allocator_create(&opts, &allocator));
	large = tm_allocator_malloc(allocator, 16 * MIB);
	EXPECT_FAILS(ENOMEM, "ulimit -f", large ? 0 : -errno);
	small = tm_allocator_malloc(allocator, MIB);
	EXPECT_NE(NULL, small);
	ASSERT_EQ(0, setrlimit(RLIMIT_FSIZE, &before));
	ASSERT_OK(tm_allocator_free(allocator, small));
	tm_allocator_destroy(allocator);
}

static const char *lacks_for_locking(void)
{
	if (test_has_tag("sanitizer"))
		return "no sanitizer";
	if (test_has_tag("qemu-user"))
		return "a real kernel";
	return geteuid() ? "root" : NULL;
}

/* Page tables count 16 times: locking memory that reads as zeros makes only those. */
static long resident_kib(void)
{
	FILE *const status = fopen("/proc/self/status", "r");
	char line[256];
	long total = 0;

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmRSS:", 6) || !strncmp(line, "VmPTE:", 6))
			total += strtol(line + 6, NULL, 10) * (line[2] == 'P' ? 16 : 1);
	fclose(status);
	return total;
}

TEST_F(backend, locking_all_memory_does_not_fill_the_reserve)
{
	long before;

	if (lacks_for_locking())
		SKIP(return, "needs %s", lacks_for_locking());
	tm_allocator_destroy(self->allocator);
	self->opts.reserve = 768 * MIB;
	ASSERT_EQ(0, mlockall(MCL_CURRENT | MCL_FUTURE));
	before = resident_kib();
	ASSERT_OK(tm_allocator_create(&self->opts, &self->allocator));
	for (int round = 0; round < 2; round++) {
		void *const block = tm_allocator_calloc(self->allocator, 1, MIB);

		ASSERT_TRUE(block && all_bytes_are(block, MIB, 0));
		EXPECT_GT(8192, resident_kib() - before);
		ASSERT_OK(tm_allocator_free(self->allocator, block));
		ASSERT_EQ(0, mlockall(MCL_CURRENT)); /* now with the allocator there */
	}
}

TEST(a_locked_reserve_counts_once_against_the_limit)
{
	const TM_OPTS(tm_allocator_opts, opts, .backend = TM_BACKEND_MEMFD, .reserve = 4 * MIB);
	struct tm_allocator *allocator;

	if (lacks_for_locking())
		SKIP(return, "needs %s", lacks_for_locking());
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 * MIB, 8 * MIB }));
	ASSERT_EQ(0, seteuid(65534)); /* root has no limit */
	ASSERT_EQ(0, mlockall(MCL_FUTURE));
	ASSERT_OK(tm_allocator_create(&opts, &allocator));
	tm_allocator_destroy(allocator);
	EXPECT_FAILS(ENOMEM, "ulimit -l", tm_allocator_create(NULL, &allocator));
	ASSERT_EQ(0, munlockall() ?: seteuid(0));
}

TEST_F(backend, a_pointer_far_into_the_reserve_is_refused_before_and_after_growth)
{
	char *const first = tm_allocator_malloc(self->allocator, 64), *large;
	size_t size;

	for (int round = 0; round < 2; round++) {
		char *const far = first + 200 * MIB;

		EXPECT_EQ(-EINVAL, tm_allocator_free(self->allocator, far));
		EXPECT_EQ(-EINVAL, tm_allocator_usable_size(self->allocator, far, &size));
		large = tm_allocator_malloc(self->allocator, 17 * MIB);
		ASSERT_OK(tm_allocator_usable_size(self->allocator, large, &size));
		ASSERT_OK(tm_allocator_free(self->allocator, large));
	}
	ASSERT_OK(tm_allocator_free(self->allocator, first));
}

TEST_HARNESS_MAIN
