/* SPDX-License-Identifier: MIT */
/* A whole tensor as one tile, whose kernels have been chosen. */
#ifndef LIBTM_CONVERT_SHORTCUT_H
#define LIBTM_CONVERT_SHORTCUT_H

#include "libtm/convert/plan.h"

#define TMI_SMALL_TENSOR 32768 /* bytes, which are not worth sharing out */
#define TMI_LARGEST_SHORTCUT (1 << 20)

/* Without its pointers. */
struct tmi_move {
	struct tmi_tile tile;
	struct tmi_planes planes;
	bool copies_rows;
	tmi_move_fn *kernel; /* if it has one plane, and does not copy rows */
};

struct tmi_shortcut {
	enum {
		TMI_NO_SHORTCUT,
		TMI_ONE_COPY,
		TMI_ONE_MOVE,
		TMI_EXACT_CAST, /* whatever the float mode is */
		TMI_ONE_CAST,
		TMI_BUFFERED_CAST,
	} kind;
	bool rearranges; /* in ways that a plan may do better */
	bool gathers, scatters;
	size_t size; /* of the one copy */
	const struct tmi_kernels *kernels;
	tmi_cast_fn *loop;
	struct tmi_move in, out; /* if there is no cast, `in` is the whole job */
	struct tmi_cast cast;
};

/* Borrows as tmi_plan_init() does. Finds none if anything is wrong. */
void tmi_shortcut_init(struct tmi_shortcut *shortcut, const struct tm_desc *src,
		       const struct tm_desc *dst, const struct tm_convert_opts *opts);

static inline bool tmi_cast_is_exact(enum tm_type from, enum tm_type to)
{
	if (tmi_type_is_float(to))
		return from <= TM_U16 && (to == TM_F32 || to == TM_F64);
	return !tmi_type_is_float(from);
}

/* For one run of whole-byte elements on each side, without factors. `size` is that of dst. */
static inline void tmi_shortcut_init_run(struct tmi_shortcut *shortcut, enum tm_type from,
					 enum tm_type to, size_t size)
{
	if (from == to) {
		shortcut->kind = TMI_ONE_COPY;
		shortcut->size = size;
		return;
	}
	tmi_cast_one_row(&shortcut->cast, from, to, size >> __builtin_ctz(tmi_type_bits[to] / 8U));
	shortcut->loop = tmi_kernels()->choose_cast(&shortcut->cast);
	shortcut->kind = tmi_cast_is_exact(from, to) ? TMI_EXACT_CAST : TMI_ONE_CAST;
}

/* Finds none unless the plan only moves one tile. */
void tmi_shortcut_from_plan(struct tmi_shortcut *shortcut, const struct tmi_plan *plan);

/* These do not run in place. */
void tmi_shortcut_move(const struct tmi_shortcut *shortcut, const struct tmi_move *move,
		       const char *src, char *dst);
void tmi_shortcut_cast_by_buffers(const struct tmi_shortcut *shortcut, const char *src, char *dst);

static ALWAYS_INLINE void tmi_shortcut_run(const struct tmi_shortcut *shortcut, const char *src,
					   char *dst)
{
	tmi_float_mode mode;

	if (shortcut->kind == TMI_ONE_COPY) {
		memcpy(dst, src, shortcut->size);
	} else if (shortcut->kind == TMI_EXACT_CAST) {
		shortcut->loop(&shortcut->cast, src, dst);
	} else if (shortcut->kind == TMI_ONE_MOVE) {
		tmi_shortcut_move(shortcut, &shortcut->in, src, dst);
	} else {
		tmi_float_mode_enter(&mode);
		if (shortcut->kind == TMI_ONE_CAST)
			shortcut->loop(&shortcut->cast, src, dst);
		else
			tmi_shortcut_cast_by_buffers(shortcut, src, dst);
		tmi_float_mode_leave(&mode);
	}
}

#endif
