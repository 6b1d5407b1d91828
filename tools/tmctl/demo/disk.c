// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <libtm/io.h>

#include "demo.h"

static int check_read(int fd, const uint8_t *expected)
{
	TM_OPTS(tm_io_opts, opts, .route = TM_IO_DIRECT);
	TM_OPTS(tm_io_report, report);
	struct tm_file_range range = { 0 };
	struct tm_file *file = NULL;
	struct tm_desc desc;
	int err, status;

	tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(DISK_FILE_SIZE));
	err = tm_tensor_create(&desc, NULL, &range.tensor) ?: tm_file_from_fd(fd, &file);
	status = check_call(err ?: tm_file_read(file, &range, 1, &opts, &report), "read the file");
	if (!status && (!report.used_io_uring || report.route_bytes[TM_IO_DIRECT] != report.bytes))
		status = fail("the file took the %s route, %s io_uring",
			      tm_io_route_name(report.route),
			      report.used_io_uring ? "with" : "without");
	if (!status)
		status = check_bytes(range.tensor, expected, DISK_FILE_SIZE, "the file's tensor");
	tm_file_close(file);
	tm_tensor_unref(range.tensor);
	return status;
}

/* The file has no name, so nothing is left behind. */
int disk_check_read(const char *folder)
{
	const int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	uint8_t *noise;
	int status;

	if (fd < 0)
		return fail("cannot make a file in %s: %m", folder);
	noise = malloc(DISK_FILE_SIZE);
	if (noise)
		fill_with_noise(noise, DISK_FILE_SIZE);
	if (!noise || write(fd, noise, DISK_FILE_SIZE) != DISK_FILE_SIZE || fsync(fd))
		status = fail("cannot write a file in %s: %m", folder);
	else
		status = check_read(fd, noise);
	free(noise);
	close(fd);
	return status;
}
