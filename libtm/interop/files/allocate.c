// SPDX-License-Identifier: MIT
/* Memory for the tensors of a load. Fresh pages cost as much as reading, so the two overlap. */
#include "libtm/interop/files/tensor_file.h"
#include "libtm/interop/io/transfer.h"

#define WORTH_HUGE_PAGES (4 << 20)
#define WORTH_A_THREAD (32 << 20)
/* Waking the reader for each of many small tensors would cost more than they do. */
#define WORTH_WAKING (2 << 20)

static void free_block(void *data, void *allocator)
{
	struct tm_block block;

	if (!tm_allocator_find(allocator, data, &block))
		tm_allocator_free(allocator, block.data);
}

/*
 * Many disks reach only memory that is aligned as the file offset is. Where the alignment that is
 * asked for allows, the tensor starts just so far into its block.
 */
static int allocate_in_step(const struct tm_file *file, const struct tmi_item *item)
{
	struct tm_tensor *const tensor = item->tensor;
	const struct tm_requirements *const requirements = tmi_tensor_requirements(tensor);
	struct tm_allocator_info info = { .struct_size = sizeof(info) };
	const size_t lead = (size_t)(item->entry->offset % file->memory_alignment);
	struct tm_allocator *allocator = tm_tensor_allocator(tensor);
	uint64_t alignment = requirements ? requirements->alignment : 0;
	int err = allocator ? 0 : tm_allocator_default(&allocator);
	char *block;

	if (!err)
		err = tm_allocator_info(allocator, &info);
	if (err)
		return err;
	if (!alignment || info.alignment > TM_MIN_ALIGNMENT)
		alignment = MAX(alignment, info.alignment);
	alignment = MAX(alignment, tmi_desc_element_alignment(&tensor->desc));
	if (lead % alignment || alignment >= file->memory_alignment ||
	    file->memory_alignment <= TM_MIN_ALIGNMENT || !(info.capabilities & TM_CAN_PIN) ||
	    info.flags & TM_MEMORY_SHAREABLE)
		return 0;
	block = tm_allocator_malloc_aligned(allocator, lead + (size_t)item->to.size,
					    file->memory_alignment, 0);
	if (!block)
		return -errno;
	err = tm_tensor_set_data(tensor, block + lead, (size_t)item->to.size, free_block,
				 allocator);
	if (err)
		tm_allocator_free(allocator, block);
	return err;
}

static bool may_go_direct(const struct tm_file *file, const struct tmi_item *item)
{
	return item->as_is && file->direct_fd != TMI_NO_DIRECT && item->to.size >= TMI_DIRECT_MIN &&
	       item->to.size < PTRDIFF_MAX &&
	       !(item->tensor->flags & (TM_TENSOR_SHAREABLE | TM_TENSOR_NEVER_ALLOCATE));
}

/* Pinning also makes the tensor's buffer, so that its reader need not wait for the allocator. */
static int allocate(const struct tmi_supply *supply, size_t index)
{
	const struct tmi_item *const item = &supply->items[index];
	struct tmi_place place;
	int err = 0;

	if (may_go_direct(supply->file, item) && !tm_tensor_data(item->tensor))
		err = allocate_in_step(supply->file, item);
	if (err || !supply->threaded)
		return err;
	err = tmi_tensor_pin(item->tensor, TM_WRITE, true, &place);
	if (!err)
		tmi_tensor_unpin(item->tensor);
	return err;
}

static void *allocate_ahead(void *argument)
{
	struct tmi_supply *const supply = argument;
	uint64_t bytes = 0;

	tmi_bulk_threads = supply->bulk_threads;
	/* After a failure, whoever awaits the item tries again, and so gets the message. */
	for (size_t i = 0; i < supply->count && !supply->stopped && !allocate(supply, i); i++) {
		bytes += supply->items[i].to.size;
		if (bytes >= WORTH_WAKING) {
			bytes = 0;
			supply->passed = i + 1;
			sem_post(&supply->news);
		}
	}
	supply->passed = supply->count;
	sem_post(&supply->news);
	return NULL;
}

void tmi_supply_begin(struct tmi_supply *supply, const struct tmi_series *series,
		      const struct tmi_item *items, size_t count)
{
	*supply = (struct tmi_supply){ .file = series->file, .items = items, .count = count };
	if (series->total >= WORTH_HUGE_PAGES)
		supply->bulk_threads = (unsigned int)tmi_io_threads(&series->opts);
	tmi_bulk_threads = supply->bulk_threads;
	sem_init(&supply->news, 0, 0);
	supply->threaded = count > 1 && series->total >= WORTH_A_THREAD &&
			   series->opts.threads != 1;
	if (supply->threaded && tmi_thread_start(&supply->thread, allocate_ahead, supply))
		supply->threaded = false;
}

bool tmi_supply_has(const struct tmi_supply *supply, size_t index)
{
	return !supply->threaded || supply->passed > index;
}

int tmi_supply_await(struct tmi_supply *supply, size_t index)
{
	while (!tmi_supply_has(supply, index))
		sem_wait(&supply->news);
	return allocate(supply, index);
}

void tmi_supply_end(struct tmi_supply *supply)
{
	supply->stopped = true;
	if (supply->threaded)
		pthread_join(supply->thread, NULL);
	sem_destroy(&supply->news);
	tmi_bulk_threads = 0;
}
