// SPDX-License-Identifier: MIT
#include "libtm/base/error.h"
#include "libtm/base/sized.h"
#include "libtm/descriptor/descriptor.h"

/* The least common multiple, where 0 asks nothing; UINT64_MAX if it is larger. */
static inline uint64_t common_multiple(uint64_t a, uint64_t b)
{
	uint64_t divisor = a, rest = b;

	if (!a || !b)
		return a | b;
	if (is_power_of_two(a) || is_power_of_two(b))
		return tmi_multiply(a >> __builtin_ctzll(a | b), b);
	while (rest) {
		const uint64_t next = divisor % rest;

		divisor = rest;
		rest = next;
	}
	return tmi_multiply(a / divisor, b);
}

static ALWAYS_INLINE int tighten(struct tm_requirements *into, const struct tm_requirements *other)
{
	const uint64_t rows = common_multiple(into->row_multiple, other->row_multiple);
	const uint64_t heights = common_multiple(into->height_multiple, other->height_multiple);

	if (unlikely((rows | heights) > INT64_MAX))
		return tmi_fail(EOVERFLOW,
				"the row or height rules have no common 63-bit multiple");
	into->alignment = MAX(into->alignment, other->alignment);
	into->row_multiple = rows;
	into->height_multiple = heights;
	into->min_size = MAX(into->min_size, other->min_size);
	/* No limit wraps round to the highest. */
	into->address_limit = MIN(into->address_limit - 1, other->address_limit - 1) + 1;
	into->contiguous = (into->contiguous | other->contiguous) != 0;
	return 0;
}

int tm_requirements_join(struct tm_requirements *into, const struct tm_requirements *other)
{
	const struct tm_requirements *ours = into;
	struct tm_requirements spares[2];
	const int err = tmi_requirements_borrow(&spares[0], &ours) ?:
				tmi_requirements_borrow(&spares[1], &other);

	if (err)
		return err;
	if (likely(ours == into))
		return tighten(into, other);
	return tighten(&spares[0], other) ?: tmi_sized_write(into, &spares[0]);
}

static inline bool is_empty(const struct tm_desc *desc)
{
	for_each_axis(axis, desc->rank) {
		if (unlikely(!desc->dims[axis]))
			return true;
	}
	return false;
}

/* Tests the two rules that move elements. Returns the one that is broken, or NULL. */
static ALWAYS_INLINE const char *broken_rule(const struct tm_desc *desc, uint64_t row_multiple,
					     uint64_t height_multiple)
{
	const int row_axis = tmi_desc_row_axis(desc);
	uint64_t pitch, plane, end;

	if ((row_multiple == 1 && height_multiple == 1) || is_empty(desc))
		return NULL;
	if (row_axis < 0) {
		pitch = tmi_round_up(tmi_desc_extent(desc), row_multiple);
		if (desc->size < pitch)
			return "row";
		return desc->size < tmi_multiply(pitch, height_multiple) ? "height" : NULL;
	}
	pitch = tmi_magnitude(desc->strides[row_axis]);
	if (pitch % row_multiple)
		return "row";
	end = plane =
		tmi_multiply(tmi_round_up(tmi_desc_steps(desc, row_axis), height_multiple), pitch);
	for (int axis = 0; axis < desc->rank; axis++) {
		const uint64_t stride = tmi_magnitude(desc->strides[axis]);
		const uint64_t steps = tmi_desc_steps(desc, axis);

		if (axis == row_axis || steps == 1 || stride < pitch)
			continue;
		if (stride % row_multiple)
			return "row";
		if (height_multiple > 1 && stride < plane)
			return "height";
		end += stride * (steps - 1);
	}
	return height_multiple > 1 && MAX(end, plane) > desc->size ? "height" : NULL;
}

int tm_desc_meets(const struct tm_desc *desc, const struct tm_requirements *rules)
{
	struct tm_requirements spare;
	const int err = tmi_requirements_borrow(&spare, &rules) ?: tmi_desc_check_known(desc);
	const char *rule;

	if (err)
		return err;
	rule = broken_rule(desc, rules->row_multiple ?: 1, rules->height_multiple ?: 1);
	if (rule)
		return tmi_fail(EINVAL,
				"the layout breaks the %s multiple of %llu: apply the requirements",
				rule,
				(unsigned long long)(*rule == 'r' ? rules->row_multiple :
								    rules->height_multiple));
	if (desc->size < rules->min_size)
		return tmi_fail(EINVAL, "the size %llu is below the minimum size of %llu",
				(unsigned long long)desc->size,
				(unsigned long long)rules->min_size);
	return 0;
}

int tm_desc_apply(struct tm_desc *desc, const struct tm_requirements *rules)
{
	struct tm_requirements spare;
	int err = tmi_requirements_borrow(&spare, &rules) ?: tmi_desc_check_known(desc);

	if (err)
		return err;
	if (rules->min_size > INT64_MAX)
		return tmi_fail(EOVERFLOW, "the minimum size overflows 63 bits");
	if (broken_rule(desc, rules->row_multiple ?: 1, rules->height_multiple ?: 1)) {
		/* Every element stays aligned, whatever the rule. */
		const uint64_t element = (tmi_type_bits[desc->type] + 7u) / 8;

		err = tmi_desc_lay_out(desc, common_multiple(rules->row_multiple, element),
				       rules->height_multiple ?: 1);
		if (err)
			return err;
	}
	desc->size = MAX(desc->size, rules->min_size);
	return 0;
}
