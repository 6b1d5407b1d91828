/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Seeded frames and tensors between guard pages. The baseline's result must be close to the
 * reference, and that of every instruction set up to `last` must have its bits. Each call returns
 * how many cases failed, and describes them on stderr.
 */
#ifndef TESTS_PREPROCESS_CASES_H
#define TESTS_PREPROCESS_CASES_H

#include <stddef.h>

#include "libtm/convert/isa.h"

int preprocess_check_random_cases(enum tmi_isa last, size_t count);
int preprocess_check_every_ratio(enum tmi_isa last);
int preprocess_check_extreme_sizes(enum tmi_isa last);

#endif
