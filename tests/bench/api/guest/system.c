// SPDX-License-Identifier: GPL-2.0-only
/* Asking what the machine has, beside asking the kernel directly. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <libtm/system.h>

#include "tests/bench/common/bench.h"
#include "uapi/tm.h"

static int node;

static void our_info(void *unused)
{
	TM_OPTS(tm_system_info, info);

	(void)unused;
	bench_check(tm_system_info(&info), "info");
}

static void raw_info(void *unused)
{
	struct tm_ioc_info info = { .struct_size = sizeof(info) };

	(void)unused;
	bench_check(ioctl(node, TM_IOC_INFO, &info), "info");
}

static void our_usage(void *unused)
{
	TM_OPTS(tm_usage, usage);

	(void)unused;
	bench_check(tm_system_usage(TM_USAGE_OF_MACHINE, &usage), "usage");
}

static void raw_usage(void *unused)
{
	struct tm_ioc_usage usage = { .struct_size = sizeof(usage), .scope = TM_USAGE_GLOBAL };

	(void)unused;
	bench_check(ioctl(node, TM_IOC_USAGE, &usage), "usage");
}

static void our_heaps(void *unused)
{
	struct tm_heap_info **heaps;

	(void)unused;
	bench_check(tm_system_heaps(&heaps), "heaps");
	for (size_t i = 0; heaps[i]; i++)
		bench_use(heaps[i]->name);
	free(heaps);
}

static void raw_heaps(void *unused)
{
	glob_t paths = { 0 };

	(void)unused;
	glob("/dev/dma_heap/*", 0, NULL, &paths);
	globfree(&paths);
}

int main(void)
{
	node = open("/dev/tm", O_RDWR | O_CLOEXEC);
	bench_check(node, "/dev/tm");
	bench_pair(our_info, raw_info, "ioctl", NULL, 1, "system: features");
	bench_pair(our_usage, raw_usage, "ioctl", NULL, 1, "system: usage");
	bench_pair(our_heaps, raw_heaps, "glob", NULL, 1, "system: list the heaps");
	return close(node) != 0;
}
