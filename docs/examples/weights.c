// SPDX-License-Identifier: MIT
/* Saves weights, loads them in a device's layout, and reads one again in the background. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <libtm/tensor_file.h>
#include <libtm/tm.h>

static void check(int result)
{
	if (result)
		errx(1, "%s", tm_error_message());
}

static void save(const char *path)
{
	TM_OPTS(tm_tensor_opts, opts, .name = "conv.weight", .flags = TM_TENSOR_ZEROED);
	struct tm_tensor *weight;
	struct tm_desc desc;

	check(tm_desc_init(&desc, TM_F32, TM_KCHW, TM_DIMS(128, 64, 3, 3)));
	check(tm_tensor_create(&desc, &opts, &weight));
	check(tm_tensor_file_save(path, &weight, 1, NULL, NULL));
	tm_tensor_unref(weight);
}

static void load(struct tm_tensor_file *file)
{
	TM_OPTS(tm_load_opts, opts, .from = TM_KCHW, .to = TM_KHWC, .float_type = TM_F16);
	TM_OPTS(tm_io_report, report);
	const char *names[] = { "conv.weight" };
	struct tm_tensor *weight;

	check(tm_tensor_file_load(file, names, 1, &opts, &weight, &report));
	printf("%s: %s, read %s\n", tm_tensor_name(weight),
	       tm_format_name(tm_tensor_desc(weight)->format), tm_io_route_name(report.route));
	tm_tensor_unref(weight);
}

static void prefetch(const char *path, const struct tm_tensor_entry *entry)
{
	struct tm_file_range range = { .file_offset = entry->offset };
	struct tm_transfer *transfer;
	struct tm_file *file;

	check(tm_tensor_create(&entry->desc, NULL, &range.tensor));
	check(tm_file_open(path, TM_FILE_READ, &file));
	check(tm_file_start_read(file, &range, 1, NULL, &transfer));
	/* Run the layer before, or add tm_transfer_fd(transfer) to an event loop. */
	check(tm_transfer_wait(transfer, TM_FOREVER, NULL));
	tm_transfer_destroy(transfer);
	tm_file_close(file);
	tm_tensor_unref(range.tensor);
}

int main(void)
{
	char path[] = "/var/tmp/weights-XXXXXX";
	struct tm_tensor_file *file;

	if (close(mkstemp(path)))
		err(1, "%s", path);
	save(path);
	check(tm_tensor_file_open(path, &file));
	load(file);
	prefetch(path, tm_tensor_file_find(file, "conv.weight"));
	tm_tensor_file_close(file);
	return unlink(path) != 0;
}
