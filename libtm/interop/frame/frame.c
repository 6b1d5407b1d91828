// SPDX-License-Identifier: MIT
/* A frame's life: its buffers, the views that are its planes, and who is using them. */
#include <inttypes.h>
#include <stdlib.h>

#include "libtm/base/sized.h"
#include "libtm/interop/frame/frame.h"

static int allocate_frame(struct tm_frame **out)
{
	uint32_t generation;
	const int err = tmi_generation(&generation);

	if (err)
		return err;
	*out = malloc(sizeof(**out));
	if (!*out)
		return tmi_fail_nomem();
	**out = (struct tm_frame){ .references = 1, .generation = generation };
	return 0;
}

void tmi_frame_destroy(struct tm_frame *frame)
{
	for (unsigned int i = 0; i < TM_MAX_PLANES; i++) {
		if (frame->memory[i] && !tmi_is_inherited(frame->generation))
			tmi_tensor_unpin(frame->buffers[i]);
		tm_tensor_unref(frame->planes[i]);
		tm_tensor_unref(frame->buffers[i]);
	}
	free(frame);
}

/* Gives the next buffer storage, if it has none, and keeps that from changing. */
static int pin_buffer(struct tm_frame *frame)
{
	struct tmi_place place;
	const int err = tmi_tensor_pin(frame->buffers[frame->buffer_count], TM_READ, true, &place);

	if (!err)
		frame->memory[frame->buffer_count++] = place.buffer;
	return err;
}

/* A pool for each buffer needs no more contiguous memory in one piece than that buffer does. */
static int make_allocator(const struct tm_requirements *rules, uint64_t size,
			  struct tm_allocator **out)
{
	TM_OPTS(tm_allocator_opts, opts, .flags = rules->contiguous ? TM_MEMORY_CONTIGUOUS : 0,
		.alignment = MIN(rules->alignment, TM_MAX_ALIGNMENT),
		.address_limit = rules->address_limit,
		.reserve = align_up(size, MAX(rules->alignment, tmi_page_size())));

	return tm_allocator_create(&opts, out);
}

/* A machine that has no dma-bufs can still have frames and rings, within one process. */
static int share_if_possible(struct tm_tensor *buffer)
{
	struct tm_allocator *allocator = buffer->allocator;
	const int err = allocator ? 0 : tm_allocator_default(&allocator);

	if (!err)
		buffer->flags |= allocator->arena.capabilities & TM_CAN_EXPORT ?
					 TM_TENSOR_SHAREABLE :
					 TM_TENSOR_ZEROED;
	return err;
}

static int allocate_buffer(struct tm_frame *frame, const struct tm_desc *desc,
			   struct tm_tensor_opts opts)
{
	struct tm_tensor **const buffer = &frame->buffers[frame->buffer_count];
	const struct tm_requirements *rules;
	struct tm_allocator *own = NULL;
	int err;

	opts.struct_size = sizeof(opts);
	err = tm_tensor_create(desc, &opts, buffer);
	if (err)
		return err;
	rules = tmi_tensor_requirements(*buffer);
	if (!opts.allocator && rules && (rules->contiguous || rules->address_limit))
		err = make_allocator(rules, (*buffer)->desc.size, &own) ?:
			      tm_tensor_set_allocator(*buffer, own);
	if (!err)
		err = share_if_possible(*buffer) ?: pin_buffer(frame);
	tm_allocator_destroy(own);
	return err;
}

static int import_buffer(struct tm_frame *frame, const struct tm_desc *desc, int fd)
{
	return tm_tensor_from_dmabuf(fd, desc, &frame->buffers[frame->buffer_count]) ?:
		       pin_buffer(frame);
}

static int add_planes(struct tm_frame *frame)
{
	int err = 0;

	for (unsigned int i = 0; !err && i < tm_pixel_format_planes(frame->picture.format); i++) {
		const struct tm_plane *const plane = &frame->picture.planes[i];
		struct tm_desc desc;

		err = tm_frame_desc_plane(&frame->picture, i, &desc) ?:
			      tm_tensor_view(frame->buffers[plane->buffer], &desc, plane->offset,
					     &frame->planes[i]);
	}
	return err;
}

static int finish_frame(int err, struct tm_frame *frame, struct tm_frame **out)
{
	struct tm_tensor *const first = frame->buffers[0];

	if (!err)
		err = frame->picture.format ? add_planes(frame) :
					      tm_tensor_view(first, &first->desc, 0, frame->planes);
	if (err)
		tmi_frame_destroy(frame);
	else
		*out = frame;
	return err;
}

/* Over `fds`, or if that is NULL in new memory. The picture has been checked. */
static int make_picture(const struct tm_frame_desc *picture, const int *fds,
			const struct tm_tensor_opts *opts, struct tm_frame **out)
{
	struct tm_frame *frame;
	int err = allocate_frame(&frame);

	if (err)
		return err;
	frame->picture = frame->first_picture = *picture;
	for (unsigned int i = 0; !err && i < tm_frame_desc_buffers(picture); i++) {
		struct tm_desc bytes;

		err = tm_desc_init(&bytes, TM_U8, TM_PLAIN, TM_DIMS((int64_t)picture->sizes[i]));
		if (!err)
			err = fds ? import_buffer(frame, &bytes, fds[i]) :
				    allocate_buffer(frame, &bytes, *opts);
	}
	return finish_frame(err, frame, out);
}

int tm_frame_create(const struct tm_frame_desc *desc, const struct tm_tensor_opts *user_opts,
		    struct tm_frame **out)
{
	TM_OPTS(tm_requirements, rules);
	struct tm_frame_desc padded;
	struct tm_tensor_opts opts;
	int err = tm_frame_desc_check(desc) ?: tmi_sized_read(&opts, user_opts);

	if (err)
		return err;
	if (!opts.requirements)
		return make_picture(desc, NULL, &opts, out);
	padded = *desc;
	err = tm_requirements_join(&rules, opts.requirements) ?:
								tm_frame_desc_apply(&padded, &rules);
	if (err)
		return err;
	/* The layout has met these, and they would mean something else to a row of bytes. */
	rules.row_multiple = rules.height_multiple = rules.min_size = 0;
	opts.requirements = &rules;
	return make_picture(&padded, NULL, &opts, out);
}

int tm_frame_from_dmabufs(const struct tm_frame_desc *desc, const int *fds, struct tm_frame **out)
{
	if (!fds)
		return tmi_fail(EINVAL, "`fds` is NULL");
	return tm_frame_desc_check(desc) ?: make_picture(desc, fds, NULL, out);
}

int tmi_frame_create_tensor(const struct tm_desc *desc, const struct tm_tensor_opts *opts,
			    struct tm_frame **out)
{
	struct tm_frame *frame;
	const int err = allocate_frame(&frame);

	return err ? err : finish_frame(allocate_buffer(frame, desc, *opts), frame, out);
}

int tmi_frame_import_tensor(const struct tm_desc *desc, int fd, struct tm_frame **out)
{
	struct tm_frame *frame;
	const int err = allocate_frame(&frame);

	return err ? err : finish_frame(import_buffer(frame, desc, fd), frame, out);
}

int tmi_frame_export(const struct tm_frame *frame, unsigned int buffer, enum tm_access access,
		     int *fd)
{
	if (!frame->memory[buffer]->shareable)
		return tmi_fail(ENOTSUP,
				"the frames' memory cannot be shared: that needs /dev/tm or "
				"/dev/udmabuf, and one of libtm's own allocators");
	return tm_tensor_export(frame->buffers[buffer], access, fd, NULL);
}

struct tm_frame *tm_frame_ref(struct tm_frame *frame)
{
	if (frame)
		frame->references++;
	return frame;
}

void tm_frame_unref(struct tm_frame *frame)
{
	if (!frame)
		return;
	/* The only holder races with nobody. */
	if (atomic_load_explicit(&frame->references, memory_order_acquire) == 1)
		atomic_store_explicit(&frame->references, 0, memory_order_relaxed);
	else if (--frame->references)
		return;
	if (frame->on_release)
		frame->on_release(frame);
	else
		tmi_frame_destroy(frame);
}

const struct tm_frame_desc *tm_frame_describe(const struct tm_frame *frame)
{
	return frame->picture.format ? &frame->picture : NULL;
}

struct tm_tensor *tm_frame_plane(const struct tm_frame *frame, unsigned int plane)
{
	return plane < TM_MAX_PLANES ? frame->planes[plane] : NULL;
}

struct tm_tensor *tm_frame_buffer(const struct tm_frame *frame, unsigned int buffer)
{
	return buffer < TM_MAX_PLANES ? frame->buffers[buffer] : NULL;
}

unsigned int tm_frame_slot(const struct tm_frame *frame)
{
	return frame->slot;
}

uint64_t tm_frame_sequence(const struct tm_frame *frame)
{
	return frame->sequence;
}

uint64_t tm_frame_timestamp(const struct tm_frame *frame)
{
	return frame->timestamp;
}

void tm_frame_stamp(struct tm_frame *frame, uint64_t sequence, uint64_t timestamp)
{
	frame->sequence = sequence;
	frame->timestamp = timestamp;
}

static void unclaim_buffers(struct tm_frame *frame, const void *party, unsigned int count)
{
	const struct tmi_claim claim = { .holder = frame, .party = party, .count = 1 };

	while (count--)
		tmi_buffer_unclaim(frame->memory[count], &claim);
}

int tmi_frame_claim(struct tm_frame *frame, const void *party, enum tm_access access,
		    struct tmi_deadline *deadline)
{
	struct tmi_claim claim = { .holder = frame, .party = party, .access = access, .count = 1 };
	unsigned int claimed = 0;
	int err = 0;

	while (!err && claimed < frame->buffer_count) {
		struct tmi_buffer *const memory = frame->memory[claimed];

		claim.size = memory->size;
		err = tmi_buffer_claim(memory, &claim, deadline);
		if (!err) {
			claimed++;
			err = memory->prepared ? tmi_buffer_hand_over(memory) : 0;
		}
	}
	if (err)
		unclaim_buffers(frame, party, claimed);
	return err;
}

void tmi_frame_unclaim(struct tm_frame *frame, const void *party)
{
	if (!tmi_is_inherited(frame->generation))
		unclaim_buffers(frame, party, frame->buffer_count);
}
