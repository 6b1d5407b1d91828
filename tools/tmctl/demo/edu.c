// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "edu.h"

#define REGISTERS_SIZE 4096
#define BUFFER_ADDRESS 0x40000
#define TIMEOUT_MS 30000

enum {
	IDENTITY = 0,
	SOURCE = 0x80 / 4,
	TARGET = 0x88 / 4,
	COUNT = 0x90 / 4,
	COMMAND = 0x98 / 4
};
enum {
	RUNNING = 1,
	TO_MEMORY = 2
};

static int open_attribute(const char *name, const char *attribute)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", name, attribute);
	fd = open(path, O_RDWR | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int enable_bus_master(const char *name)
{
	int fd = open_attribute(name, "config"), err = -EIO;
	uint8_t command;

	if (fd < 0)
		return fd;
	if (pread(fd, &command, 1, PCI_COMMAND) == 1) {
		command |= PCI_COMMAND_MASTER;
		err = pwrite(fd, &command, 1, PCI_COMMAND) == 1 ? 0 : -EIO;
	}
	close(fd);
	return err;
}

int edu_open(struct edu *edu, const char *name)
{
	int fd = open_attribute(name, "resource0"), err;
	void *registers;

	if (fd < 0)
		return fd;
	registers = mmap(NULL, REGISTERS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	err = registers == MAP_FAILED ? -errno : 0;
	close(fd);
	if (err)
		return err;
	edu->registers = registers;
	/* A transfer that a dead process began must end before the bus is opened to it again. */
	err = (edu->registers[IDENTITY] & 0xffff) == 0xed ? edu_wait(edu) : -ENODEV;
	if (!err)
		err = enable_bus_master(name);
	if (err)
		edu_close(edu);
	return err;
}

void edu_close(struct edu *edu)
{
	if (edu->registers)
		munmap((void *)edu->registers, REGISTERS_SIZE);
	edu->registers = NULL;
}

static int start(struct edu *edu, uint64_t address, size_t size, uint32_t direction)
{
	if (!size || size > EDU_MAX_TRANSFER)
		return -EINVAL;
	if (address > (1ULL << EDU_ADDRESS_BITS) - size)
		return -ERANGE;
	if (edu->registers[COMMAND] & RUNNING)
		return -EBUSY;
	edu->registers[SOURCE] = direction == TO_MEMORY ? BUFFER_ADDRESS : address;
	edu->registers[TARGET] = direction == TO_MEMORY ? address : BUFFER_ADDRESS;
	edu->registers[COUNT] = size;
	__sync_synchronize();
	edu->registers[COMMAND] = RUNNING | direction;
	return 0;
}

int edu_wait(struct edu *edu)
{
	for (int waited = 0; edu->registers[COMMAND] & RUNNING; waited += 5) {
		if (waited > TIMEOUT_MS)
			return -ETIMEDOUT;
		usleep(5000);
	}
	__sync_synchronize();
	return 0;
}

int edu_start_write(struct edu *edu, uint64_t address, size_t size)
{
	return start(edu, address, size, TO_MEMORY);
}

int edu_read(struct edu *edu, uint64_t address, size_t size)
{
	int err = start(edu, address, size, 0);

	return err ? err : edu_wait(edu);
}

int edu_write(struct edu *edu, uint64_t address, size_t size)
{
	int err = edu_start_write(edu, address, size);

	return err ? err : edu_wait(edu);
}
