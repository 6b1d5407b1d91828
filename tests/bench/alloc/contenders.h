/* SPDX-License-Identifier: GPL-2.0-only */
/* Each allocator's own call for 64-byte alignment, reached through a pointer into its library. */
#ifndef BENCH_ALLOC_CONTENDERS_H
#define BENCH_ALLOC_CONTENDERS_H

#include <stddef.h>

enum contender_id {
	TM,
	GLIBC,
	MIMALLOC,
	JEMALLOC,
	TCMALLOC,
	CONTENDERS
};

#define JEMALLOC_ALIGN_64 6

struct contender {
	enum contender_id id;
	const char *name;
	void *alloc;
	void *free;
	struct tm_allocator *allocator;
};

/* Prints the peers' versions. Their libraries are found as dlopen() finds them. */
void load_contenders(struct contender *contenders);

/* Gives tm a new allocator with default options. */
void restart_tm(struct contender *tm);

/* With a constant `id`, each of these is one indirect call. */
static inline void *contender_alloc(enum contender_id id, const struct contender *who, size_t size)
{
	if (id == TM)
		return ((void *(*)(struct tm_allocator *, size_t))who->alloc)(who->allocator, size);
	if (id == MIMALLOC)
		return ((void *(*)(size_t, size_t))who->alloc)(size, 64);
	if (id == JEMALLOC)
		return ((void *(*)(size_t, int))who->alloc)(size, JEMALLOC_ALIGN_64);
	return ((void *(*)(size_t, size_t))who->alloc)(64, size);
}

static inline void contender_free(enum contender_id id, const struct contender *who, void *block)
{
	if (id == TM)
		((int (*)(struct tm_allocator *, void *))who->free)(who->allocator, block);
	else
		((void (*)(void *))who->free)(block);
}

/* Calls `loop(id, ...)` with a constant id, so that every contender has a loop of its own. */
#define FOR_CONTENDER(who, loop, ...)                \
	do {                                         \
		switch ((who)->id) {                 \
		case TM:                             \
			loop(TM, __VA_ARGS__);       \
			break;                       \
		case MIMALLOC:                       \
			loop(MIMALLOC, __VA_ARGS__); \
			break;                       \
		case JEMALLOC:                       \
			loop(JEMALLOC, __VA_ARGS__); \
			break;                       \
		default:                             \
			loop(TCMALLOC, __VA_ARGS__); \
		}                                    \
	} while (0)

#endif
