/* SPDX-License-Identifier: GPL-2.0-only */
/* An arena's file: mmap(), commit and decommit. */
#ifndef TM_ARENA_H
#define TM_ARENA_H

#include "command.h"
#include "memory.h"

int tm_arena_create(struct tm_call *call);

/* The memory of an arena's file, valid while the file is; NULL for any other file. */
struct tm_memory *tm_arena_memory(const struct file *file);

#endif
