// SPDX-License-Identifier: MIT
/* Who owns which bytes of a buffer. Cameras and userspace drivers have no fences to say so. */
#include <stdlib.h>

#include "libtm/base/error.h"
#include "libtm/memory/buffer.h"

const char tmi_cpu_party;

/* Caches are synced by the line, so two owners cannot share one. */
static bool share_a_line(const struct tmi_claim *a, const struct tmi_claim *b)
{
	return align_down(a->offset, TM_MIN_ALIGNMENT) < b->offset + b->size &&
	       align_down(b->offset, TM_MIN_ALIGNMENT) < a->offset + a->size && a->size && b->size;
}

/* A party keeps its own accesses in order, but two unnamed kernel drivers may be different ones. */
bool tmi_claims_conflict(const struct tmi_claim *a, const struct tmi_claim *b)
{
	return (a->party != b->party || !a->party) && (a->access | b->access) & TM_WRITE &&
	       share_a_line(a, b);
}

static const struct tmi_claim *find_conflict(const struct tmi_buffer *buffer,
					     const struct tmi_claim *wanted)
{
	for (size_t i = 0; i < buffer->claim_count; i++)
		if (tmi_claims_conflict(&buffer->claims[i], wanted))
			return &buffer->claims[i];
	return NULL;
}

static struct tmi_claim *find_same(const struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	for (size_t i = buffer->claim_count; i--;)
		if (buffer->claims[i].holder == claim->holder &&
		    buffer->claims[i].party == claim->party)
			return &buffer->claims[i];
	return NULL;
}

static int add_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	struct tmi_claim *const same = find_same(buffer, claim);

	if (same) {
		same->access |= claim->access;
		same->count += claim->count;
		return 0;
	}
	if (buffer->claim_count == buffer->claim_capacity) {
		const size_t capacity = 2 * buffer->claim_capacity + 2;
		struct tmi_claim *const claims =
			reallocarray(buffer->claims, capacity, sizeof(*claims));

		if (!claims)
			return tmi_fail_nomem();
		buffer->claims = claims;
		buffer->claim_capacity = capacity;
	}
	buffer->claims[buffer->claim_count++] = *claim;
	return 0;
}

int tmi_buffer_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline)
{
	const struct tmi_claim *other;
	int err = 0;

	pthread_mutex_lock(&buffer->mutex);
	while (!err && (other = find_conflict(buffer, claim)))
		err = tmi_deadline_wait(deadline, &buffer->claims_changed, &buffer->mutex,
					other->party == TMI_CPU ?
						"this memory is mapped by the CPU" :
						"a device is using this memory");
	if (!err)
		err = add_claim(buffer, claim);
	buffer->open_for_writing |= !err && claim->access & TM_WRITE && !buffer->exported;
	pthread_mutex_unlock(&buffer->mutex);
	return err;
}

int tmi_buffer_adopt_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	int err;

	pthread_mutex_lock(&buffer->mutex);
	err = add_claim(buffer, claim);
	buffer->open_for_writing |= !err && claim->access & TM_WRITE;
	pthread_mutex_unlock(&buffer->mutex);
	return err;
}

bool tmi_buffer_other_device_writes(const struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	const struct tmi_claim *const same = find_same(buffer, claim);

	for (size_t i = 0; i < buffer->claim_count; i++) {
		const struct tmi_claim *const other = &buffer->claims[i];

		if (other->party != TMI_CPU && other->access & TM_WRITE &&
		    (other != same || other->count > 1))
			return true;
	}
	return false;
}

static bool has_writer(const struct tmi_buffer *buffer)
{
	for (size_t i = 0; i < buffer->claim_count; i++)
		if (buffer->claims[i].access & TM_WRITE)
			return true;
	return false;
}

bool tmi_buffer_find_ending(struct tmi_buffer *buffer, struct tmi_claim *claim)
{
	struct tmi_claim *same;
	bool found;

	pthread_mutex_lock(&buffer->mutex);
	same = find_same(buffer, claim);
	found = same && same->ending < same->count;
	if (found) {
		same->ending++;
		*claim = *same;
		claim->count = claim->ending = 1;
	}
	pthread_mutex_unlock(&buffer->mutex);
	return found;
}

void tmi_buffer_unclaim(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	struct tmi_claim *same;

	pthread_mutex_lock(&buffer->mutex);
	same = find_same(buffer, claim);
	if (same && same->count > claim->count) {
		same->count -= claim->count;
		same->ending -= claim->ending;
	} else if (same) {
		buffer->device_wrote |= same->party != TMI_CPU && same->access & TM_WRITE;
		*same = buffer->claims[--buffer->claim_count];
		buffer->open_for_writing = buffer->open_for_writing && has_writer(buffer);
		pthread_cond_broadcast(&buffer->claims_changed);
	}
	pthread_mutex_unlock(&buffer->mutex);
}
