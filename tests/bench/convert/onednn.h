/* SPDX-License-Identifier: GPL-2.0-only */
/* The peer: a oneDNN reorder, made once for two buffers and then only executed. */
#ifndef TESTS_BENCH_CONVERT_ONEDNN_H
#define TESTS_BENCH_CONVERT_ONEDNN_H

#include <libtm/desc.h>

struct onednn_reorder;

const char *onednn_name(void);

/* NULL if oneDNN has no such reorder. */
struct onednn_reorder *onednn_create(const struct tm_desc *src_desc, void *src,
				     const struct tm_desc *dst_desc, void *dst);
void onednn_run(void *reorder);
void onednn_destroy(struct onednn_reorder *reorder);

#endif
