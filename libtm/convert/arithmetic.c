// SPDX-License-Identifier: MIT
/* What happens to each value: the factors that apply to it, and the width in which they do. */
#include <math.h>
#include <string.h>

#include "libtm/base/error.h"
#include "libtm/convert/plan.h"

static int dst_axis_of(const struct tmi_plan *plan, int src_axis)
{
	for (int axis = 0; axis < plan->dst->rank; axis++)
		if (plan->src_axes[axis] == src_axis)
			return axis;
	return -1;
}

static int find_channel_axis(const struct tmi_plan *plan, const struct tm_convert_opts *opts)
{
	const int in_dst = tmi_format_find_axis(plan->dst->format, 'C');
	const int in_src = tmi_format_find_axis(plan->src->format, 'C');

	if (in_dst >= 0)
		return in_dst;
	return dst_axis_of(plan, in_src >= 0 ? in_src : opts->channel_axis);
}

static int set_channel_factors(struct tmi_plan *plan, const struct tm_convert_opts *opts)
{
	if (opts->channels != 1) {
		const int axis = find_channel_axis(plan, opts);

		if (axis < 0)
			return tmi_fail(EINVAL, "channel_axis is %d, but the rank is %d",
					opts->channel_axis, plan->src->rank);
		if ((uint64_t)plan->dst->dims[axis] != opts->channels)
			return tmi_fail(
				EINVAL,
				"channels is %zu, but the tensor has %lld: give the length of scale and bias",
				opts->channels, (long long)plan->dst->dims[axis]);
		plan->factor_axes[TMI_SCALE / 2] = axis;
	}
	for (size_t i = 0; i < opts->channels; i++)
		if ((opts->scale && !isfinite(opts->scale[i])) ||
		    (opts->bias && !isfinite(opts->bias[i])))
			return tmi_fail(EINVAL, "the scale or bias of channel %zu is not finite",
					i);
	plan->factors[TMI_SCALE] = (const union tmi_word *)opts->scale;
	plan->factors[TMI_BIAS] = (const union tmi_word *)opts->bias;
	return 0;
}

static void set_quant_factors(struct tmi_plan *plan, const struct tm_desc *desc, int axis,
			      enum tmi_factor_kind scale, enum tmi_factor_kind zero_point)
{
	const struct tm_quant *quant = &desc->quant;

	if (quant->scales) {
		plan->factors[scale] = (const union tmi_word *)quant->scales;
		if (!tmi_type_is_float(desc->type))
			plan->factors[zero_point] = (const union tmi_word *)quant->zero_points;
		plan->factor_axes[scale / 2] = axis;
	} else if (tmi_desc_is_quantised(desc)) {
		plan->factors[scale] = (const union tmi_word *)&quant->scale;
		if (quant->zero_point)
			plan->factors[zero_point] = (const union tmi_word *)&quant->zero_point;
	}
}

int tmi_plan_arithmetic(struct tmi_plan *plan, const struct tm_convert_opts *opts)
{
	const struct tm_desc *src = plan->src, *dst = plan->dst;
	const bool has_channels = opts->scale || opts->bias;

	memset(plan->factors, 0, sizeof(plan->factors));
	memset(plan->factor_axes, -1, sizeof(plan->factor_axes));
	plan->has_factors = has_channels || tmi_desc_is_quantised(src) ||
			    tmi_desc_is_quantised(dst);
	if (plan->has_factors && !has_channels && src->type == dst->type)
		plan->has_factors = !tmi_desc_same_quant(
			dst, src, dst->rank ? plan->src_axes[dst->quant.axis] : 0);

	if (src->type == dst->type && !plan->has_factors)
		plan->cast = TMI_NO_CAST;
	else
		plan->cast = tmi_cast_is_wide(src->type, dst->type, plan->has_factors) ?
				     TMI_WIDE_CAST :
				     TMI_NARROW_CAST;
	if (!plan->has_factors)
		return 0;
	set_quant_factors(plan, src, dst_axis_of(plan, src->quant.axis), TMI_SRC_SCALE,
			  TMI_SRC_ZERO_POINT);
	set_quant_factors(plan, dst, dst->quant.axis, TMI_DST_SCALE, TMI_DST_ZERO_POINT);
	return has_channels ? set_channel_factors(plan, opts) : 0;
}
