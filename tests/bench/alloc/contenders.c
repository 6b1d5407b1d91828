// SPDX-License-Identifier: GPL-2.0-only
#include <dlfcn.h>
#include <err.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>

#include <libtm/allocator.h>

#include "tests/bench/alloc/contenders.h"
#include "tests/bench/common/bench.h"

static void *symbol(const char *library, const char *name)
{
	void *const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
	void *const found = handle ? dlsym(handle, name) : NULL;

	if (!found)
		errx(1, "%s", dlerror());
	return found;
}

void restart_tm(struct contender *tm)
{
	tm_allocator_destroy(tm->allocator);
	bench_check(tm_allocator_create(NULL, &tm->allocator), "create");
}

void load_contenders(struct contender *contenders)
{
	const char *const mi = "libmimalloc.so";
	const char *const je = "libjemalloc.so.2", *const tc = "libtcmalloc_minimal.so.4";
	int (*const mi_version)(void) = symbol(mi, "mi_version");
	int (*const mallctl)(const char *, void *, size_t *, void *, size_t) =
		symbol(je, "mallctl");
	const char *(*const tc_version)(int *, int *, const char **) = symbol(tc, "tc_version");
	const char *je_version = "";
	size_t size = sizeof(je_version);

	contenders[TM] =
		(struct contender){ TM, "tm", tm_allocator_malloc, tm_allocator_free, NULL };
	contenders[GLIBC] = (struct contender){ GLIBC, "glibc", aligned_alloc, free, NULL };
	contenders[MIMALLOC] = (struct contender){ MIMALLOC, "mimalloc",
						   symbol(mi, "mi_malloc_aligned"),
						   symbol(mi, "mi_free"), NULL };
	contenders[JEMALLOC] = (struct contender){ JEMALLOC, "jemalloc", symbol(je, "mallocx"),
						   symbol(je, "free"), NULL };
	contenders[TCMALLOC] = (struct contender){ TCMALLOC, "tcmalloc", symbol(tc, "tc_memalign"),
						   symbol(tc, "tc_free"), NULL };
	mallctl("version", &je_version, &size, NULL, 0);
	fprintf(stderr, "glibc %s, mimalloc %d, jemalloc %.5s, %s\n", gnu_get_libc_version(),
		mi_version(), je_version, tc_version(NULL, NULL, NULL));
}
