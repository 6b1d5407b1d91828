// SPDX-License-Identifier: MIT
#include <sys/mman.h>

#include "libtm/base/fork.h"

/* Stays 0, so that if the page cannot be had, every object fails to be made. */
static _Atomic uint32_t no_generation;
static _Atomic uint32_t last_generation;

_Atomic uint32_t *tmi_generation_word = &no_generation;

/* Early, for constructors in a program that links the static library. */
__attribute__((constructor(101))) static void map_generation_word(void)
{
	void *const page = mmap(NULL, sizeof(uint32_t), PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page != MAP_FAILED && !madvise(page, sizeof(uint32_t), MADV_WIPEONFORK))
		tmi_generation_word = page;
}

int tmi_generation_begin(uint32_t *out)
{
	uint32_t winner = 0;

	if (tmi_generation_word == &no_generation)
		return tmi_fail(ENOSYS,
				"cannot map a MADV_WIPEONFORK page: libtm needs Linux 4.14");
	*out = ++last_generation;
	if (!atomic_compare_exchange_strong(tmi_generation_word, &winner, *out))
		*out = winner;
	return 0;
}
