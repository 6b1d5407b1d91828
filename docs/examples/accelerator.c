// SPDX-License-Identifier: MIT
/*
 * A userspace driver. The accelerator is QEMU's edu, bound to uio_pci_generic, and its one
 * operation is a copy through its own buffer. Give its PCI name, such as 0000:00:10.0.
 */
#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <libtm/tm.h>

#define SIZE 1024
#define EDU_BUFFER 0x40000

enum {
	SOURCE = 0x80 / 4,
	TARGET = 0x88 / 4,
	COUNT = 0x90 / 4,
	COMMAND = 0x98 / 4
};
enum {
	RUNNING = 1,
	TO_MEMORY = 2
};

static void check(int err)
{
	if (!err)
		return;
	fprintf(stderr, "%s\n", tm_error_message());
	exit(1);
}

static int open_pci_file(const char *name, const char *file)
{
	char path[256];

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", name, file);
	return open(path, O_RDWR | O_CLOEXEC);
}

/* Lets the device master the bus, and maps its registers. */
static volatile uint32_t *start_device(const char *name)
{
	const uint8_t enable = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
	const int config = open_pci_file(name, "config"), bar = open_pci_file(name, "resource0");
	void *const registers = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, bar, 0);

	if (registers == MAP_FAILED || pwrite(config, &enable, 1, PCI_COMMAND) != 1) {
		perror(name);
		exit(1);
	}
	close(bar);
	close(config);
	return registers;
}

static void transfer(volatile uint32_t *registers, uint64_t from, uint64_t to, uint32_t direction)
{
	registers[SOURCE] = (uint32_t)from;
	registers[TARGET] = (uint32_t)to;
	registers[COUNT] = SIZE;
	__sync_synchronize();
	registers[COMMAND] = RUNNING | direction;
	while (registers[COMMAND] & RUNNING)
		usleep(1000);
	__sync_synchronize();
}

static void run(struct tm_device *device, volatile uint32_t *registers, struct tm_tensor *input,
		struct tm_tensor *output)
{
	const struct tm_use uses[] = { { input, TM_READ }, { output, TM_WRITE } };
	uint64_t from, to;

	check(tm_tensor_bus_address(input, device, &from));
	check(tm_tensor_bus_address(output, device, &to));
	check(tm_device_begin(device, uses, 2, TM_FOREVER));
	transfer(registers, from, EDU_BUFFER, 0);
	transfer(registers, EDU_BUFFER, to, TO_MEMORY);
	check(tm_device_end(device, uses, 2));
}

static struct tm_allocator *open_device(const char *name, struct tm_device **device)
{
	TM_OPTS(tm_device_opts, limits, .address_bits = 32, .flags = TM_DEVICE_SINGLE_SEGMENT);
	TM_OPTS(tm_allocator_opts, memory, .flags = TM_MEMORY_CONTIGUOUS, .reserve = 128 << 10);
	struct tm_allocator *pool;

	check(tm_device_open(name, &limits, device));
	memory.device = *device;
	check(tm_allocator_create(&memory, &pool));
	return pool;
}

int main(int argc, char **argv)
{
	const char *const name = argc > 1 ? argv[1] : getenv("TM_TEST_EDU");
	struct tm_tensor *input, *output;
	TM_OPTS(tm_tensor_opts, opts);
	struct tm_device *device;
	struct tm_desc desc;
	void *data;
	bool right;

	if (!name) {
		printf("usage: %s PCI-NAME\nneeds edu\n", argv[0]);
		return 77;
	}
	opts.allocator = open_device(name, &device);
	check(tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(SIZE)));
	check(tm_tensor_create(&desc, &opts, &input));
	check(tm_tensor_create(&desc, &opts, &output));

	check(tm_tensor_map(input, TM_WRITE, TM_FOREVER, &data));
	snprintf(data, SIZE, "Copied by DMA.");
	check(tm_tensor_unmap(input));

	run(device, start_device(name), input, output);

	check(tm_tensor_map(output, TM_READ, TM_FOREVER, &data));
	printf("%.*s\n", SIZE, (const char *)data);
	right = !strcmp(data, "Copied by DMA.");
	check(tm_tensor_unmap(output));

	/* Memory that is still mapped for the device at exit would be quarantined. */
	tm_tensor_unref(output);
	tm_tensor_unref(input);
	tm_allocator_destroy(opts.allocator);
	tm_device_close(device);
	return !right;
}
