// SPDX-License-Identifier: MIT
/* The public calls: checking arguments, and keeping copies of them. */
#include <stdlib.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/convert/checked.h"
#include "libtm/convert/parallel.h"
#include "libtm/convert/shortcut.h"

#define TINY_TENSOR 256 /* bytes, for which no plan repays its walk */

struct tm_conversion {
	struct tm_desc src, dst;
	struct tm_convert_opts opts;
	struct tmi_plan *plan; /* NULL if it is small, and the shortcut is as good */
	struct tmi_shortcut shortcut;
	union tmi_word arrays[];
};

struct job {
	const struct tmi_plan *plan;
	const void *src;
	void *dst;
};

/* How far a tensor reaches when its offsets are taken modulo `period`. */
static uint64_t reach_modulo(const struct tm_desc *desc, uint64_t period)
{
	uint64_t reach = tmi_desc_block_size(desc);

	for (int axis = 0; axis < desc->rank; axis++)
		reach += tmi_magnitude(desc->strides[axis]) % period *
			 (tmi_desc_steps(desc, axis) - 1);
	return reach;
}

/* Two slices of one tensor lie side by side if they keep to different parts of some stride. */
static bool lie_side_by_side(const struct tm_desc *src_desc, const void *src,
			     const struct tm_desc *dst_desc, const void *dst)
{
	const uintptr_t from = (uintptr_t)src, to = (uintptr_t)dst;

	for (int axis = 0; dst_desc->gaps == TM_GAPS_FOREIGN && axis < dst_desc->rank; axis++) {
		const uint64_t period = tmi_magnitude(dst_desc->strides[axis]);
		const uint64_t shift = period ? (to % period + period - from % period) % period : 0;

		if (shift && reach_modulo(src_desc, period) <= shift &&
		    reach_modulo(dst_desc, period) <= period - shift)
			return true;
	}
	return false;
}

static bool lie_apart(const struct tm_desc *src_desc, const void *src,
		      const struct tm_desc *dst_desc, const void *dst)
{
	return (uintptr_t)dst - (uintptr_t)src >= src_desc->size &&
	       (uintptr_t)src - (uintptr_t)dst >= dst_desc->size;
}

static int check_pointers(const struct tmi_plan *plan, const void *src, const void *dst)
{
	if (unlikely((!src && plan->piece_count) || (!dst && plan->dst->size)))
		return tmi_fail(EINVAL, "the %s is NULL, but the tensor is not empty",
				dst ? "source" : "destination");
	if (likely(lie_apart(plan->src, src, plan->dst, dst)) || !plan->piece_count ||
	    (src == dst && plan->can_run_in_place) ||
	    lie_side_by_side(plan->src, src, plan->dst, dst))
		return 0;
	return tmi_fail(EINVAL, "the source and destination overlap: convert into other memory");
}

static void run_job(const void *context, unsigned int part, unsigned int parts)
{
	const struct job *job = context;

	tmi_plan_run(job->plan, job->src, job->dst, part, parts);
}

static int run(const struct tmi_plan *plan, const void *src, void *dst)
{
	const int err = check_pointers(plan, src, dst);

	if (err)
		return err;
	if (plan->threads > 1)
		tmi_parallel_run(run_job, &(struct job){ plan, src, dst }, plan->threads);
	else
		tmi_plan_run(plan, src, dst, 0, 1);
	return 0;
}

static __attribute__((noinline)) int plan_and_run(const struct tm_desc *src_desc, const void *src,
						  const struct tm_desc *dst_desc, void *dst,
						  const struct tm_convert_opts *opts)
{
	struct tmi_plan plan;

	return tmi_plan_init(&plan, src_desc, dst_desc, opts) ?: run(&plan, src, dst);
}

static inline bool can_take(const struct tmi_shortcut *shortcut, const struct tm_desc *src_desc,
			    const void *src, const struct tm_desc *dst_desc, const void *dst)
{
	return likely(shortcut->kind && src && dst) &&
	       (likely(lie_apart(src_desc, src, dst_desc, dst)) ||
		lie_side_by_side(src_desc, src, dst_desc, dst));
}

static int convert(const struct tm_desc *src_desc, const void *src, const struct tm_desc *dst_desc,
		   void *dst, const struct tm_convert_opts *opts)
{
	struct tmi_shortcut shortcut;

	tmi_shortcut_init(&shortcut, src_desc, dst_desc, opts);
	if (!can_take(&shortcut, src_desc, src, dst_desc, dst))
		return plan_and_run(src_desc, src, dst_desc, dst, opts);
	tmi_shortcut_run(&shortcut, src, dst);
	return 0;
}

int tmi_convert_checked(const struct tm_desc *src_desc, const void *src,
			const struct tm_desc *dst_desc, void *dst)
{
	static const struct tm_convert_opts none;

	return convert(src_desc, src, dst_desc, dst, &none);
}

static int read_arguments(const struct tm_desc *src, const struct tm_desc *dst,
			  const struct tm_convert_opts *theirs, struct tm_convert_opts *opts)
{
	return tmi_sized_read(opts, theirs)	 ?:
		       tmi_desc_check_known(src) ?:
						   tmi_desc_check_known(dst);
}

static __attribute__((noinline)) int convert_with(const struct tm_desc *src_desc, const void *src,
						  const struct tm_desc *dst_desc, void *dst,
						  const struct tm_convert_opts *theirs)
{
	struct tm_convert_opts opts;

	return read_arguments(src_desc, dst_desc, theirs, &opts) ?:
		       convert(src_desc, src, dst_desc, dst, &opts);
}

static inline bool have_same_axes(const struct tm_desc *a, const struct tm_desc *b)
{
	if (a->format != b->format || a->rank != b->rank)
		return false;
	for (size_t axis = (uint8_t)a->rank; axis--;)
		if (a->dims[axis] != b->dims[axis])
			return false;
	return true;
}

int tm_convert(const struct tm_desc *src_desc, const void *src, const struct tm_desc *dst_desc,
	       void *dst, const struct tm_convert_opts *opts)
{
	struct tmi_shortcut shortcut;
	uint64_t src_bytes, dst_bytes;

	if (opts)
		return convert_with(src_desc, src, dst_desc, dst, opts);
	src_bytes = tmi_desc_dense_bytes(src_desc);
	dst_bytes = tmi_desc_dense_bytes(dst_desc);
	if (!src_bytes || !dst_bytes) {
		int err = src_bytes ? 0 : tmi_desc_check_unusual(src_desc);

		if (!err && !dst_bytes)
			err = tmi_desc_check_unusual(dst_desc);
		return err ?: tmi_convert_checked(src_desc, src, dst_desc, dst);
	}
	/* The checks have found that each side is one run, which spares looking for loops. */
	if (!have_same_axes(src_desc, dst_desc) || tmi_desc_is_quantised(src_desc) ||
	    tmi_desc_is_quantised(dst_desc) || dst_bytes != dst_desc->size ||
	    dst_bytes > TMI_LARGEST_SHORTCUT || !src || !dst ||
	    !lie_apart(src_desc, src, dst_desc, dst))
		return tmi_convert_checked(src_desc, src, dst_desc, dst);
	tmi_shortcut_init_run(&shortcut, src_desc->type, dst_desc->type, (size_t)dst_bytes);
	tmi_shortcut_run(&shortcut, src, dst);
	return 0;
}

static size_t quant_length(const struct tm_desc *desc)
{
	return desc->quant.scales ? (size_t)desc->dims[desc->quant.axis] : 0;
}

static const void *keep_array(union tmi_word **next, const void *array, size_t length)
{
	if (!array)
		return NULL;
	*next += length;
	return memcpy(*next - length, array, length * sizeof(**next));
}

static void keep_desc(struct tm_desc *ours, const struct tm_desc *theirs, union tmi_word **next)
{
	*ours = *theirs;
	ours->quant.scales = keep_array(next, theirs->quant.scales, quant_length(theirs));
	ours->quant.zero_points = keep_array(next, theirs->quant.zero_points, quant_length(theirs));
}

static int prepare(struct tm_conversion *conversion)
{
	const struct tm_desc *src = &conversion->src, *dst = &conversion->dst;
	struct tmi_shortcut *shortcut = &conversion->shortcut;
	bool prefers_plan;
	int err;

	conversion->plan = NULL;
	tmi_shortcut_init(shortcut, src, dst, &conversion->opts);
	prefers_plan = !shortcut->kind || (shortcut->rearranges && dst->size > TINY_TENSOR);
	if (!prefers_plan && dst->size <= TMI_SMALL_TENSOR)
		return 0;
	conversion->plan = malloc(sizeof(*conversion->plan));
	if (!conversion->plan)
		return tmi_fail_nomem();
	err = tmi_plan_init(conversion->plan, src, dst, &conversion->opts);
	if (!err && prefers_plan)
		tmi_shortcut_from_plan(shortcut, conversion->plan);
	return err;
}

int tm_conversion_create(const struct tm_desc *src_desc, const struct tm_desc *dst_desc,
			 const struct tm_convert_opts *opts, struct tm_conversion **out)
{
	struct tm_conversion *conversion;
	struct tm_convert_opts options;
	union tmi_word *next;
	size_t words;
	int err = read_arguments(src_desc, dst_desc, opts, &options);

	/* Planning checks the length of these arrays, which must be done before they are copied. */
	if (!err && (options.scale || options.bias)) {
		struct tmi_plan trial;

		err = tmi_plan_init(&trial, src_desc, dst_desc, &options);
	}
	if (err)
		return err;
	words = 2 * (quant_length(src_desc) + quant_length(dst_desc) +
		     (options.scale || options.bias ? options.channels : 0));
	conversion = malloc(sizeof(*conversion) + words * sizeof(*next));
	if (!conversion)
		return tmi_fail_nomem();
	next = conversion->arrays;
	keep_desc(&conversion->src, src_desc, &next);
	keep_desc(&conversion->dst, dst_desc, &next);
	options.scale = keep_array(&next, options.scale, options.channels);
	options.bias = keep_array(&next, options.bias, options.channels);
	conversion->opts = options;
	err = prepare(conversion);
	if (err)
		tm_conversion_destroy(conversion);
	else
		*out = conversion;
	return err;
}

void tm_conversion_destroy(struct tm_conversion *conversion)
{
	if (conversion)
		free(conversion->plan);
	free(conversion);
}

static __attribute__((noinline)) int run_otherwise(const struct tm_conversion *conversion,
						   const void *src, void *dst)
{
	if (can_take(&conversion->shortcut, &conversion->src, src, &conversion->dst, dst)) {
		tmi_shortcut_run(&conversion->shortcut, src, dst);
		return 0;
	}
	if (conversion->plan)
		return run(conversion->plan, src, dst);
	return plan_and_run(&conversion->src, src, &conversion->dst, dst, &conversion->opts);
}

int tm_conversion_run(const struct tm_conversion *conversion, const void *src, void *dst)
{
	if (unlikely(!conversion->shortcut.kind || !src || !dst ||
		     !lie_apart(&conversion->src, src, &conversion->dst, dst)))
		return run_otherwise(conversion, src, dst);
	tmi_shortcut_run(&conversion->shortcut, src, dst);
	return 0;
}

/* What a part that has nothing to do still owes its caller. */
static __attribute__((noinline)) int check_without_plan(const struct tm_conversion *conversion,
							const void *src, const void *dst)
{
	struct tmi_plan plan;

	return tmi_plan_init(&plan, &conversion->src, &conversion->dst, &conversion->opts) ?:
		       check_pointers(&plan, src, dst);
}

int tm_conversion_run_part(const struct tm_conversion *conversion, const void *src, void *dst,
			   unsigned int part, unsigned int parts)
{
	int err;

	if (unlikely(part >= parts))
		return tmi_check_part(part, parts);
	if (conversion->plan) {
		err = check_pointers(conversion->plan, src, dst);
		if (!err)
			tmi_plan_run(conversion->plan, src, dst, part, parts);
		return err;
	}
	if (!part)
		return tm_conversion_run(conversion, src, dst);
	if (src && dst && lie_apart(&conversion->src, src, &conversion->dst, dst))
		return 0;
	return check_without_plan(conversion, src, dst);
}

const struct tm_desc *tm_conversion_src_desc(const struct tm_conversion *conversion)
{
	return &conversion->src;
}

const struct tm_desc *tm_conversion_dst_desc(const struct tm_conversion *conversion)
{
	return &conversion->dst;
}
