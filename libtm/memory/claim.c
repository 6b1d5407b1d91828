// SPDX-License-Identifier: MIT
/* Who owns which bytes of a buffer. Cameras and userspace drivers have no fences to say so. */
#include "libtm/memory/buffer.h"

const char tmi_cpu_party;

static bool is_writing_device(const struct tmi_claim *claim)
{
	return claim->party != TMI_CPU && claim->access & TM_WRITE;
}

static void remove_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	buffer->writing_devices -= is_writing_device(claim);
	tmi_claim_set_remove(&buffer->claims, claim);
}

static int add_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	const struct tmi_claim *const same = tmi_claim_set_find(&buffer->claims, claim);
	struct tmi_claim merged;
	int err;

	if (same) {
		merged = *same;
		merged.access |= claim->access;
		merged.count += claim->count;
		claim = &merged;
		remove_claim(buffer, same);
	}
	err = tmi_claim_set_insert(&buffer->claims, claim);
	buffer->writing_devices += !err && is_writing_device(claim);
	return err;
}

int tmi_buffer_claim_quiet_maps(struct tmi_buffer *buffer)
{
	struct tmi_quiet_map *map;

	while ((map = LIST_FIRST(&buffer->quiet_maps))) {
		const struct tmi_claim claim = {
			.holder = map->holder,
			.party = TMI_CPU,
			.offset = map->offset,
			.size = map->size,
			.access = map->access,
			.count = map->count,
		};
		const int err = add_claim(buffer, &claim);

		if (err)
			return err;
		buffer->open_for_writing |= !!(map->access & TM_WRITE);
		map->count = 0;
		LIST_REMOVE(map, link);
	}
	return 0;
}

/* What is in the claim's way, or NULL. */
static const char *find_obstacle(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	const struct tmi_claim *other;

	if (!tmi_buffer_occupy(buffer))
		return "the frame has gone back: its ring or a device is using this memory";
	other = tmi_claim_set_conflict(&buffer->claims, claim);
	if (!other)
		return NULL;
	return other->party == TMI_CPU ? "this memory is mapped by the CPU" :
					 "a device is using this memory";
}

void tmi_buffer_unreserve_contended(struct tmi_buffer *buffer)
{
	pthread_mutex_lock(&buffer->mutex);
	buffer->occupancy = TMI_CLAIMED;
	tmi_buffer_vacate_if_unused(buffer);
	pthread_cond_broadcast(&buffer->claims_changed);
	pthread_mutex_unlock(&buffer->mutex);
}

int tmi_buffer_claim(struct tmi_buffer *buffer, const struct tmi_claim *claim,
		     struct tmi_deadline *deadline)
{
	const char *obstacle;
	int err = 0;

	pthread_mutex_lock(&buffer->mutex);
	while (!err && !(err = tmi_buffer_claim_quiet_maps(buffer)) &&
	       (obstacle = find_obstacle(buffer, claim)))
		err = tmi_deadline_wait(deadline, &buffer->claims_changed, &buffer->mutex,
					obstacle);
	if (!err)
		err = add_claim(buffer, claim);
	tmi_buffer_vacate_if_unused(buffer);
	buffer->open_for_writing |= !err && claim->access & TM_WRITE && !buffer->exported;
	pthread_mutex_unlock(&buffer->mutex);
	return err;
}

bool tmi_buffer_other_device_writes(const struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	const struct tmi_claim *const same = tmi_claim_set_find(&buffer->claims, claim);

	return buffer->writing_devices > (same && is_writing_device(same) && same->count == 1);
}

bool tmi_buffer_find_ending(struct tmi_buffer *buffer, struct tmi_claim *claim)
{
	struct tmi_claim *same;
	bool found;

	pthread_mutex_lock(&buffer->mutex);
	same = tmi_claim_set_find(&buffer->claims, claim);
	found = same && same->ending < same->count;
	if (found) {
		same->ending++;
		claim->size = same->size;
		claim->access = same->access;
		claim->count = claim->ending = 1;
	}
	pthread_mutex_unlock(&buffer->mutex);
	return found;
}

void tmi_buffer_unclaim(struct tmi_buffer *buffer, const struct tmi_claim *claim)
{
	struct tmi_claim *same;

	pthread_mutex_lock(&buffer->mutex);
	same = tmi_claim_set_find(&buffer->claims, claim);
	if (same && same->count > claim->count) {
		same->count -= claim->count;
		same->ending -= claim->ending;
	} else if (same) {
		buffer->device_wrote |= is_writing_device(same);
		remove_claim(buffer, same);
		buffer->open_for_writing &= tmi_claim_set_has_writer(&buffer->claims);
		tmi_buffer_vacate_if_unused(buffer);
		pthread_cond_broadcast(&buffer->claims_changed);
	}
	pthread_mutex_unlock(&buffer->mutex);
}
