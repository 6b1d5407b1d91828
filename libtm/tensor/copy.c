// SPDX-License-Identifier: MIT
/* Conversions between tensors and raw memory, under the ownership and cache rules. */
#include <inttypes.h>

#include <libtm/copy.h>

#include "libtm/tensor/tensor.h"

/* A tensor, or raw memory where that is NULL. */
struct end {
	struct tm_tensor *tensor;
	const struct tm_desc *desc;
	void *data;
};

static struct end end_of(struct tm_tensor *tensor)
{
	return (struct end){ .tensor = tensor, .desc = &tensor->desc };
}

static int map_end(struct end *end, enum tm_access access)
{
	return end->tensor ? tm_tensor_map(end->tensor, access, TM_FOREVER, &end->data) : 0;
}

static int unmap_end(const struct end *end, int err)
{
	const int unmap_err = end->tensor ? tm_tensor_unmap(end->tensor) : 0;

	return err ? err : unmap_err;
}

/* One dma-buf that is mapped twice overlaps itself, though its addresses do not show it. */
static void *alias_in_destination(const struct end *dst, const struct end *src)
{
	struct tmi_buffer *const to = dst->tensor ? tmi_tensor_buffer(dst->tensor) : NULL;
	struct tmi_buffer *const from = to && src->tensor ? tmi_tensor_buffer(src->tensor) : NULL;

	if (!from || !tmi_buffers_are_aliases(to, from))
		return src->data;
	return to->data + ((char *)src->data - from->data);
}

static int transfer(struct end dst, struct end src, const struct tm_conversion *conversion,
		    const struct tm_convert_opts *opts)
{
	const bool had_storage = !dst.tensor || dst.tensor->root->storage.kind != TMI_NO_STORAGE;
	int err = map_end(&src, TM_READ);

	if (err)
		return err;
	/* Reading too, where the gaps are others' and must survive the cache maintenance. */
	err = map_end(&dst, dst.desc->gaps == TM_GAPS_FOREIGN ? TM_READ_WRITE : TM_WRITE);
	if (!err) {
		const void *const from = alias_in_destination(&dst, &src);

		err = conversion ? tm_conversion_run(conversion, from, dst.data) :
				   tm_convert(src.desc, from, dst.desc, dst.data, opts);
		err = unmap_end(&dst, err);
		if (err && !had_storage && !dst.tensor->parent)
			tm_tensor_deallocate(dst.tensor);
	}
	return unmap_end(&src, err);
}

static int describe_raw(const struct tm_tensor *tensor, size_t size, struct tm_desc *out)
{
	int err = tm_tensor_user_desc(tensor, out);

	if (!err)
		err = tmi_desc_check_known(out);
	if (!err && size < out->size)
		return tmi_fail(ENOSPC,
				"the user layout needs %" PRIu64 " bytes, but there are %zu",
				out->size, size);
	return err;
}

int tm_tensor_copy_from(struct tm_tensor *tensor, const void *data, size_t size)
{
	struct tm_desc user;
	const int err = describe_raw(tensor, size, &user);

	if (err)
		return err;
	return transfer(end_of(tensor), (struct end){ NULL, &user, (void *)data }, NULL, NULL);
}

int tm_tensor_copy_to(struct tm_tensor *tensor, void *data, size_t size)
{
	struct tm_desc user;
	const int err = describe_raw(tensor, size, &user);

	return err ? err : transfer((struct end){ NULL, &user, data }, end_of(tensor), NULL, NULL);
}

int tm_tensor_copy(struct tm_tensor *dst, struct tm_tensor *src, const struct tm_convert_opts *opts)
{
	const int err = tmi_tensor_check_own(dst) ?: tmi_tensor_check_own(src);

	return err ? err : transfer(end_of(dst), end_of(src), NULL, opts);
}

static bool serves_as(const struct tm_desc *have, const struct tm_desc *want)
{
	return tm_desc_equal(have, want) ||
	       (tmi_desc_is_known(have) && tmi_desc_can_serve_as(have, want));
}

int tm_tensor_convert(struct tm_tensor *dst, struct tm_tensor *src,
		      const struct tm_conversion *conversion)
{
	const int err = tmi_tensor_check_own(dst) ?: tmi_tensor_check_own(src);

	if (err)
		return err;
	if (!conversion)
		return tmi_fail(EINVAL, "the conversion is NULL");
	if (!serves_as(&src->desc, tm_conversion_src_desc(conversion)) ||
	    !serves_as(&dst->desc, tm_conversion_dst_desc(conversion)))
		return tmi_fail(EINVAL, "the conversion was prepared for other descriptors");
	return transfer(end_of(dst), end_of(src), conversion, NULL);
}

static int check_shareable(const struct tm_tensor *tensor, const struct tm_desc *have)
{
	const int err = tmi_desc_check_known(&tensor->desc) ?: tmi_desc_check_known(have);

	if (!err && !tmi_desc_can_serve_as(have, &tensor->desc))
		return tmi_fail(ENOTSUP, "the layouts are not equivalent, so sharing needs a copy");
	return err;
}

/* Into the tensor's own storage: what it shared before is not the caller's to have written. */
static int copy_instead(struct tm_tensor *tensor, struct end src)
{
	struct tmi_storage shared;
	int err = tmi_tensor_check_changeable(tensor, "its storage");

	if (err || !tmi_tensor_is_importing(tensor))
		return err ? err : transfer(end_of(tensor), src, NULL, NULL);
	tmi_tensor_uncover(tensor, &shared);
	err = transfer(end_of(tensor), src, NULL, NULL);
	if (err)
		tmi_tensor_cover(tensor, &shared);
	else
		tmi_storage_release(tensor, &shared);
	return err;
}

static int finish_share(int err, struct tm_tensor *tensor, struct end src, bool *copied)
{
	const bool copy = err && copied;

	if (copy)
		err = tensor->parent ? transfer(end_of(tensor), src, NULL, NULL) :
				       copy_instead(tensor, src);
	if (!err && copied)
		*copied = copy;
	return err;
}

int tm_tensor_share_data(struct tm_tensor *tensor, void *data, size_t size, bool *copied)
{
	struct tm_desc user;
	int err = describe_raw(tensor, size, &user);

	if (err)
		return err;
	err = check_shareable(tensor, &user) ?:
					       tm_tensor_import(tensor, tm_source_host(data, size));
	return finish_share(err, tensor, (struct end){ NULL, &user, data }, copied);
}

int tm_tensor_share(struct tm_tensor *tensor, struct tm_tensor *src, bool *copied)
{
	struct tmi_storage storage;
	int err = tmi_tensor_check_own(tensor) ?: tmi_tensor_check_own(src);

	if (err)
		return err;
	err = tmi_tensor_check_changeable(tensor, "its storage") ?:
		      check_shareable(tensor, &src->desc);
	if (!err)
		err = tmi_storage_place(tensor, src, 0, src->desc.size, &storage);
	if (!err)
		err = tmi_tensor_cover(tensor, &storage);
	return finish_share(err, tensor, end_of(src), copied);
}

static int converted_copy(struct tm_tensor *tensor, const struct tm_desc *wanted,
			  struct tm_tensor **out)
{
	const TM_OPTS(tm_tensor_opts, opts, .allocator = tensor->root->allocator,
		      .flags = tensor->root->flags & TM_TENSOR_SHAREABLE);
	struct tm_tensor *copy;
	int err = tm_tensor_create(wanted, &opts, &copy);

	if (err)
		return err;
	err = tm_tensor_copy(copy, tensor, NULL);
	if (err)
		tm_tensor_unref(copy);
	else
		*out = copy;
	return err;
}

int tm_tensor_view_as(struct tm_tensor *tensor, const struct tm_desc *wanted,
		      struct tm_tensor **out, bool *copied)
{
	bool copy;
	int err = tmi_tensor_check_own(tensor);

	if (!err)
		err = wanted ? tmi_desc_check_known(wanted) : tmi_fail(EINVAL, "`wanted` is NULL");
	if (err)
		return err;
	copy = !serves_as(&tensor->desc, wanted);
	err = copy ? converted_copy(tensor, wanted, out) : tm_tensor_view(tensor, wanted, 0, out);
	if (!err && copied)
		*copied = copy;
	return err;
}
