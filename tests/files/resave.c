// SPDX-License-Identifier: GPL-2.0-only
/* resave IN OUT: loads every tensor of a file and saves them all, with its metadata. */
#include <err.h>
#include <stdlib.h>

#include <libtm/tensor_file.h>

int main(int argc, char **argv)
{
	TM_OPTS(tm_save_opts, opts);
	struct tm_tensor_file *file;
	struct tm_tensor **tensors;
	size_t count;

	if (argc != 3 || tm_tensor_file_open(argv[1], &file))
		errx(1, "%s", argc != 3 ? "usage: resave IN OUT" : tm_error_message());
	count = tm_tensor_file_count(file);
	tensors = calloc(count + 1, sizeof(*tensors));
	opts.metadata = tm_tensor_file_metadata(file);
	if (tm_tensor_file_load(file, NULL, count, NULL, tensors, NULL) ||
	    tm_tensor_file_save(argv[2], tensors, count, &opts, NULL))
		errx(1, "%s", tm_error_message());
	while (count)
		tm_tensor_unref(tensors[--count]);
	free(tensors);
	tm_tensor_file_close(file);
	return 0;
}
