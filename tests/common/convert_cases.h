/* SPDX-License-Identifier: GPL-2.0-only */
/* Seeded conversions, run between guard pages and compared bit for bit with the reference. */
#ifndef TESTS_CONVERT_CASES_H
#define TESTS_CONVERT_CASES_H

#include <libtm/convert.h>

/*
 * Each tries the instruction sets from `first` to `last` (enum tmi_isa), and returns how many
 * cases went wrong, having printed them. TM_TEST_ROUNDS multiplies `count`.
 */
int convert_check_random_layouts(int first, int last, size_t count);
int convert_check_transposes(int first, int last);
int convert_check_type_pairs(int first, int last, size_t count);

/* Any strides, blocks and padding over the shape that `desc` has. */
void random_layout(uint64_t *seed, struct tm_desc *desc);

#endif
