// SPDX-License-Identifier: GPL-2.0-only
/* Usage: misuse none|overflow|after-free SIZE. A user's program, for ASan or Valgrind to judge. */
#include <stdlib.h>
#include <string.h>

#include <libtm/allocator.h>

int main(int argc, char **argv)
{
	const size_t size = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	struct tm_allocator *allocator;
	volatile char *block;
	char *neighbour;
	size_t usable;

	if (!size || tm_allocator_default(&allocator))
		return 2;
	block = tm_allocator_malloc(allocator, size);
	neighbour = tm_allocator_calloc(allocator, 1, size);
	block[size - 1] = neighbour[size - 1] ? 0 : 1;
	if (!strcmp(argv[1], "overflow"))
		block[size] = 1;
	if (tm_allocator_usable_size(allocator, neighbour, &usable))
		return 2;
	memset(neighbour, 1, usable);
	neighbour = tm_allocator_realloc(allocator, neighbour, 3 * usable);
	if (neighbour[usable - 1] != 1 || tm_allocator_free(allocator, (void *)block))
		return 2;
	if (!strcmp(argv[1], "after-free"))
		block[0] = 1;
	tm_allocator_free(allocator, neighbour);
	return 0;
}
