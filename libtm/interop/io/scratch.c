// SPDX-License-Identifier: MIT
/* Memory for the disk to pass data through. In huge pages a request is one piece, not hundreds. */
#include <sys/mman.h>

#include "libtm/interop/io/transfer.h"

#define HUGE_PAGE (2 << 20)

char *tmi_scratch_map(size_t wanted)
{
	const size_t size = (size_t)align_up(wanted, HUGE_PAGE);
	char *const room = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const size_t lead = -(uintptr_t)room % HUGE_PAGE;

	if (room == MAP_FAILED)
		return NULL;
	if (lead)
		munmap(room, lead);
	munmap(room + lead + size, HUGE_PAGE - lead);
	/* Zeroing a huge page would cost a small job more than the job does. */
	madvise(room + lead, size, wanted >= HUGE_PAGE / 8 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	madvise(room + lead, size, MADV_DONTFORK);
	return room + lead;
}

void tmi_scratch_unmap(char *scratch, size_t size)
{
	if (scratch)
		munmap(scratch, (size_t)align_up(size, HUGE_PAGE));
}
