/* SPDX-License-Identifier: MIT */
#ifndef LIBTM_INTEROP_FILES_TENSOR_FILE_H
#define LIBTM_INTEROP_FILES_TENSOR_FILE_H

#include <pthread.h>
#include <semaphore.h>

#include "libtm/interop/files/header.h"
#include "libtm/interop/io/file.h"

struct tm_tensor_file {
	struct tm_file *file;
	struct tmi_header header;
	const struct tm_tensor_entry **by_name;
};

/* Several transfers that the caller sees as one: one progress, and one report. */
struct tmi_series {
	struct tm_file *file;
	struct tm_io_opts opts;
	uint64_t total;
	struct tm_io_report report;
};

/* One tensor to fill. */
struct tmi_item {
	const struct tm_tensor_entry *entry;
	struct tm_tensor *tensor;
	struct tm_desc from, to;
	bool as_is; /* the file has the very bytes that the tensor needs */
};

/* Allocates items in their order, on another thread if there is much to do. */
struct tmi_supply {
	const struct tm_file *file;
	const struct tmi_item *items;
	size_t count;
	unsigned int bulk_threads;
	bool threaded;
	pthread_t thread;
	_Atomic bool stopped;
	_Atomic size_t passed; /* how many items the thread has finished with */
	sem_t news; /* of that */
};

/* allocate.c */

void tmi_supply_begin(struct tmi_supply *supply, const struct tmi_series *series,
		      const struct tmi_item *items, size_t count);

/* Whether tmi_supply_await() would not have to wait for the thread. */
bool tmi_supply_has(const struct tmi_supply *supply, size_t index);
int tmi_supply_await(struct tmi_supply *supply, size_t index);
void tmi_supply_end(struct tmi_supply *supply);

/* series.c */

typedef int tmi_move_ranges(struct tm_file *file, const struct tm_file_range *ranges, size_t count,
			    const struct tm_io_opts *opts, struct tm_io_report *report);

/* `move` is tm_file_read or tm_file_write. */
int tmi_series_move(struct tmi_series *series, tmi_move_ranges *move,
		    const struct tm_file_range *ranges, size_t count);

void tmi_series_add(struct tmi_series *series, const struct tm_io_report *report);

/* Calls the progress callback, which may make this -ECANCELED. */
int tmi_series_announce(const struct tmi_series *series);

/* Returns `err`, if there is one, after filling in the report, which may be NULL. */
int tmi_series_end(const struct tmi_series *series, int err, struct tm_io_report *report);

/* stream.c: reads and converts those that are not `as_is`. They are in the file's order. */
int tmi_stream_items(struct tmi_series *series, const struct tmi_item *items, size_t count);

#endif
