// SPDX-License-Identifier: GPL-2.0-only
/* Processes and threads do everything at once to shared objects, and are killed and unbound. */
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include <tests/common/random.h>

#include "support/test.h"

enum {
	PROCESSES = 3,
	THREADS = 2,
	BLOCKS = 12,
	BLOCK_PAGES = 16,
	SLOTS = 4
};

#define BLOCK (BLOCK_PAGES * PAGE)

struct shared {
	unsigned long steps, imports, mappings, decommits, unbinds;
};

/* Threads swap what is in these slots, so that a close races with the others' use. */
struct process {
	int tm, arena, fixed, device, dmabufs[SLOTS];
	uint8_t *bytes;
	struct shared *shared;
	uint64_t seed;
};

static void count(unsigned long *counter, bool happened)
{
	__atomic_add_fetch(counter, happened, __ATOMIC_RELAXED);
}

static void replace(int *slot, int fd)
{
	if (fd >= 0)
		close(__atomic_exchange_n(slot, fd, __ATOMIC_RELAXED));
}

static int peek(const int *slot)
{
	return __atomic_load_n(slot, __ATOMIC_RELAXED);
}

static void map_for_device(struct process *process, int fd, uint64_t offset, uint64_t *seed)
{
	int device = peek(&process->device);
	struct raw_mapping mapping;
	int err = raw_map(device, fd, offset, BLOCK, random_below(seed, 4) ? TM_MAP_READ_ONLY : 0,
			  &mapping);

	count(&process->shared->mappings, !err);
	if (err == -ENODEV || err == -EBADF)
		replace(&process->device, raw_open_edu(process->tm, 0, 32));
	if (err)
		return;
	raw_device_sync(device, mapping.handle, READ_WRITE, 64, PAGE);
	raw_device_sync(device, mapping.handle + 1, TM_SYNC_READ | TM_SYNC_END, 0, BLOCK);
	raw_bus_address(device, mapping.handle + 1, 0);
	raw_unmap(device, mapping.handle);
}

static void import(struct process *process, int dmabuf, bool to_camera)
{
	size_t size;
	int driver = to_camera ? camera_open("TM_TEST_CAMERA_CONTIG", &size) : gpu_open();
	int result = to_camera ? camera_prepare(driver) ?: camera_queue(driver, 0, dmabuf) :
				 gpu_import(driver, dmabuf);

	count(&process->shared->imports, result >= 0);
	raw_cpu_sync(process->tm, dmabuf, READ_WRITE | TM_SYNC_END, 0, PAGE);
	close(driver);
}

static void map_for_cpu(int fd, uint64_t offset)
{
	uint8_t *bytes = raw_mmap(fd, offset, BLOCK);

	if (!bytes)
		return;
	madvise(bytes, BLOCK, MADV_POPULATE_WRITE);
	munmap(bytes, BLOCK);
}

static void step(struct process *process, uint64_t *seed)
{
	int arena = random_below(seed, 8) ? process->arena : process->fixed;
	uint64_t offset = random_below(seed, BLOCKS - 1) * BLOCK;
	uint64_t size = random_below(seed, 4) ? BLOCK :
						(1 + random_below(seed, 2 * BLOCK_PAGES)) * PAGE;
	int *slot = &process->dmabufs[random_below(seed, SLOTS)];
	pid_t child;

	switch (random_below(seed, 15)) {
	case 0:
		raw_commit(arena, offset, size, process->bytes + offset);
		break;
	case 1 ... 2:
		raw_commit_blocks(arena, offset, size, process->bytes + offset);
		break;
	case 3:
		count(&process->shared->decommits, !raw_decommit(arena, offset, size));
		break;
	case 4 ... 5:
		replace(slot, raw_export(arena, offset, size, !random_below(seed, 4)));
		break;
	case 6:
		raw_reclaim(arena, offset, size, random_below(seed, 2));
		break;
	case 7:
		/* Faults and pins, with an error in place of SIGBUS. */
		madvise(process->bytes + offset, size, MADV_DONTNEED);
		madvise(process->bytes + offset, size, MADV_POPULATE_WRITE);
		break;
	case 8:
		map_for_cpu(peek(slot), 0);
		map_for_cpu(arena, offset);
		break;
	case 9:
		map_for_device(process, arena, offset, seed);
		break;
	case 10:
		map_for_device(process, peek(slot), 0, seed);
		break;
	case 11:
		import(process, peek(slot), random_below(seed, 2));
		break;
	case 12:
		raw_cpu_sync(arena, 0, 1 + random_below(seed, 7), offset, size);
		raw_call(process->tm, TM_IOC_BUF_INFO, &ARG(buf_info, .fd = peek(slot)));
		break;
	case 13:
		replace(&process->device, raw_open_edu(process->tm, 0, 32));
		break;
	default:
		child = random_below(seed, 8) ? -1 : fork();
		if (!child)
			_exit(0);
		if (child > 0)
			wait_for(child);
	}
	count(&process->shared->steps, true);
}

static void *work(void *context)
{
	struct process *process = context;
	uint64_t seed = __atomic_add_fetch(&process->seed, 1, __ATOMIC_RELAXED);

	for (;;)
		step(process, &seed);
	return NULL;
}

static pid_t start_process(struct process process, uint64_t *seed)
{
	pthread_t thread;
	pid_t child;

	process.seed = random_next(seed);
	child = fork();
	if (child)
		return child;
	process.bytes = raw_mmap(process.arena, 0, BLOCKS * BLOCK);
	process.fixed = raw_arena(process.tm, BLOCKS * BLOCK, 1 + random_below(seed, 3));
	process.device = -1;
	memset(process.dmabufs, -1, sizeof(process.dmabufs));
	for (int i = 1; i < THREADS; i++)
		if (pthread_create(&thread, NULL, work, &process))
			_exit(1);
	work(&process);
	return 0;
}

static bool did_everything(const struct shared *shared)
{
	return shared->imports && shared->mappings && shared->decommits && shared->unbinds;
}

TEST_F(kmod, everything_at_once)
{
	struct shared *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct process process = { .tm = self->tm, .shared = shared };
	time_t end = time(NULL) + (time_t)soak_rounds(guest_is_checked() ? 30 : 2);
	uint64_t seed = soak_seed();
	pid_t children[PROCESSES];

	process.arena = raw_arena(self->tm, BLOCKS * BLOCK, 0);
	for (int i = 0; i < PROCESSES; i++)
		ASSERT_LT(0, children[i] = start_process(process, &seed));
	while (time(NULL) < end || (!did_everything(shared) && time(NULL) < end + 60)) {
		pid_t *victim = &children[random_below(&seed, PROCESSES)];

		usleep(random_below(&seed, 300000));
		if (!random_below(&seed, 3)) {
			EXPECT_EQ(0, bind_edu(EDU_DRIVER));
			shared->unbinds++;
			continue;
		}
		kill(*victim, SIGKILL);
		EXPECT_EQ(-SIGKILL, wait_for(*victim));
		EXPECT_LE(0, raw_release_quarantine(self->tm, ""));
		if (!random_below(&seed, 8))
			replace(&process.arena, raw_arena(self->tm, BLOCKS * BLOCK, 0));
		ASSERT_LT(0, *victim = start_process(process, &seed));
	}
	for (int i = 0; i < PROCESSES; i++) {
		kill(children[i], SIGKILL);
		EXPECT_EQ(-SIGKILL, wait_for(children[i]));
	}
	EXPECT_EQ(0, bind_edu(EDU_DRIVER));
	TH_LOG("%lu steps: %lu imports, %lu mappings, %lu decommits, %lu unbinds", shared->steps,
	       shared->imports, shared->mappings, shared->decommits, shared->unbinds);
	EXPECT_TRUE(did_everything(shared));
}

TEST_HARNESS_MAIN
