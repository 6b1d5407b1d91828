/* SPDX-License-Identifier: GPL-2.0-only */
/* The fixture `backend`: each test runs on an allocator of every backend that is here. */
#ifndef TESTS_ALLOCATORS_H
#define TESTS_ALLOCATORS_H

#include <libtm/tm.h>

#include "tests/common/test.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* The call returns NULL with this errno, and its message has `words` in it. */
#define EXPECT_REFUSED(error, words, call) EXPECT_FAILS(error, words, (call) ? 0 : -errno)

FIXTURE(backend)
{
	struct tm_allocator *allocator;
	struct tm_allocator_opts opts; /* for a test that makes another */
	struct tm_tensor_opts tensor_opts;
	uint32_t capabilities;
};

FIXTURE_VARIANT(backend)
{
	enum tm_backend id;
	const char *path;
	const char *need;
};

FIXTURE_VARIANT_ADD(backend, memfd){ TM_BACKEND_MEMFD, "/", "" };
FIXTURE_VARIANT_ADD(backend, tm){ TM_BACKEND_TM, "/dev/tm", "the module" };
FIXTURE_VARIANT_ADD(backend, dma_heap){ TM_BACKEND_DMA_HEAP, "/dev/dma_heap/system", "a dma-heap" };

static inline struct tm_allocator_stats stats_of(struct tm_allocator *allocator)
{
	struct tm_allocator_stats stats = { .struct_size = sizeof(stats) };

	if (tm_allocator_stats(allocator, &stats))
		abort();
	return stats;
}

FIXTURE_SETUP(backend)
{
	struct tm_allocator_info info = { .struct_size = sizeof(info) };

	if (access(variant->path, R_OK))
		SKIP(return, "needs %s", variant->need);
	self->opts.struct_size = sizeof(self->opts);
	self->opts.backend = variant->id;
	ASSERT_OK(tm_allocator_create(&self->opts, &self->allocator));
	ASSERT_OK(tm_allocator_info(self->allocator, &info));
	ASSERT_EQ(variant->id, info.backend);
	self->capabilities = info.capabilities;
	self->tensor_opts.struct_size = sizeof(self->tensor_opts);
	self->tensor_opts.allocator = self->allocator;
}

FIXTURE_TEARDOWN(backend)
{
	if (!self->allocator)
		return;
	EXPECT_EQ(0, tm_allocator_validate(self->allocator)) TH_LOG("%s", tm_error_message());
	if (!_metadata->exit_code)
		EXPECT_EQ(0, stats_of(self->allocator).live);
	tm_allocator_destroy(self->allocator);
}

/* Swaps the fixture's allocator for one made from `self->opts`. */
#define REMAKE_ALLOCATOR()                                                     \
	do {                                                                   \
		tm_allocator_destroy(self->allocator);                         \
		self->allocator = NULL;                                        \
		ASSERT_OK(tm_allocator_create(&self->opts, &self->allocator)); \
		self->tensor_opts.allocator = self->allocator;                 \
	} while (0)

#define NEED_EXPORTS()                                     \
	do {                                               \
		if (!(self->capabilities & TM_CAN_EXPORT)) \
			SKIP(return, "needs udmabuf");     \
	} while (0)

static inline bool all_bytes_are(const void *data, size_t size, uint8_t value)
{
	return !size ||
	       (*(const uint8_t *)data == value && !memcmp(data, (const char *)data + 1, size - 1));
}

#endif
