// SPDX-License-Identifier: MIT
/* A treap in the order of offsets, so the recursion here is about log n deep. */
#include <stdlib.h>

#include <libtm/allocator.h>

#include "libtm/base/error.h"
#include "libtm/memory/claim_set.h"

struct tmi_claim_node {
	struct tmi_claim claim;
	struct tmi_claim_node *children[2]; /* the first also links unused nodes */
	uint32_t priority;
	/* Of the whole subtree: */
	bool one_party;
	size_t end;
	size_t end_of_writes;
};

/* Caches are synced by the line, so two owners cannot share one. */
static size_t first_line(const struct tmi_claim *claim)
{
	return (size_t)align_down(claim->offset, TM_MIN_ALIGNMENT);
}

static size_t end_of(const struct tmi_claim *claim)
{
	return claim->size ? claim->offset + claim->size : 0;
}

/* A party keeps its own accesses in order, but two unnamed kernel drivers may be different ones. */
static bool are_one_party(const struct tmi_claim *a, const struct tmi_claim *b)
{
	return a->party && a->party == b->party;
}

bool tmi_claims_conflict(const struct tmi_claim *a, const struct tmi_claim *b)
{
	return !are_one_party(a, b) && (a->access | b->access) & TM_WRITE &&
	       first_line(a) < end_of(b) && first_line(b) < end_of(a);
}

static bool has_name(const struct tmi_claim_node *node, const struct tmi_claim *name)
{
	return node->claim.holder == name->holder && node->claim.party == name->party &&
	       node->claim.offset == name->offset;
}

/* Which child of `node` a name belongs under. */
static bool side_for(const struct tmi_claim_node *node, const struct tmi_claim *name)
{
	if (name->offset != node->claim.offset)
		return name->offset > node->claim.offset;
	if (name->party != node->claim.party)
		return (uintptr_t)name->party > (uintptr_t)node->claim.party;
	return (uintptr_t)name->holder > (uintptr_t)node->claim.holder;
}

static void include(struct tmi_claim_node *tree, const struct tmi_claim_node *part)
{
	tree->one_party &= part->one_party && part->claim.party == tree->claim.party;
	tree->end = MAX(tree->end, part->end);
	tree->end_of_writes = MAX(tree->end_of_writes, part->end_of_writes);
}

static struct tmi_claim_node *summarise(struct tmi_claim_node *node)
{
	node->one_party = true;
	node->end = end_of(&node->claim);
	node->end_of_writes = node->claim.access & TM_WRITE ? node->end : 0;
	for (size_t side = 0; side < 2; side++)
		if (node->children[side])
			include(node, node->children[side]);
	return node;
}

/* Divides a tree into what comes before and after a name that is not in it. */
static void split(struct tmi_claim_node *tree, const struct tmi_claim *name,
		  struct tmi_claim_node *halves[2])
{
	if (tree) {
		const bool side = side_for(tree, name);

		split(tree->children[side], name, halves);
		tree->children[side] = halves[!side];
		halves[!side] = summarise(tree);
	}
}

static struct tmi_claim_node *joined(struct tmi_claim_node *low, struct tmi_claim_node *high)
{
	if (!low || !high)
		return low ? low : high;
	if (low->priority > high->priority) {
		low->children[1] = joined(low->children[1], high);
		return summarise(low);
	}
	high->children[0] = joined(low, high->children[0]);
	return summarise(high);
}

/* Whether the tree's summary may owe anything to this claim. */
static bool may_depend_on(const struct tmi_claim_node *tree, const struct tmi_claim *claim)
{
	return !tree->one_party || tree->end == end_of(claim) ||
	       tree->end_of_writes == end_of(claim);
}

/* Returns the node that it took out. */
static struct tmi_claim_node *take_out(struct tmi_claim_node **link, const struct tmi_claim *name)
{
	struct tmi_claim_node *const tree = *link;
	struct tmi_claim_node *node;

	if (has_name(tree, name)) {
		*link = joined(tree->children[0], tree->children[1]);
		return tree;
	}
	node = take_out(&tree->children[side_for(tree, name)], name);
	if (may_depend_on(tree, &node->claim))
		summarise(tree);
	return node;
}

static const struct tmi_claim *conflict_in(const struct tmi_claim_node *tree,
					   const struct tmi_claim *wanted)
{
	for (; tree; tree = tree->children[1]) {
		const size_t end = wanted->access & TM_WRITE ? tree->end : tree->end_of_writes;
		const struct tmi_claim *found;

		if (end <= first_line(wanted) ||
		    (tree->one_party && are_one_party(&tree->claim, wanted)))
			break;
		if (tmi_claims_conflict(&tree->claim, wanted))
			return &tree->claim;
		found = conflict_in(tree->children[0], wanted);
		if (found || first_line(&tree->claim) >= end_of(wanted))
			return found;
	}
	return NULL;
}

const struct tmi_claim *tmi_claim_set_conflict(const struct tmi_claim_set *set,
					       const struct tmi_claim *wanted)
{
	return conflict_in(set->root, wanted);
}

struct tmi_claim *tmi_claim_set_find(const struct tmi_claim_set *set, const struct tmi_claim *name)
{
	struct tmi_claim_node *node = set->root;

	while (node && !has_name(node, name))
		node = node->children[side_for(node, name)];
	return node ? &node->claim : NULL;
}

bool tmi_claim_set_has_writer(const struct tmi_claim_set *set)
{
	return set->root && set->root->end_of_writes;
}

/* malloc's addresses rise in steps, as offsets often do, so their bits are mixed well. */
static uint32_t priority_of(const struct tmi_claim_node *node)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15, bits = (uintptr_t)node * golden_ratio;

	return (uint32_t)((bits ^ bits >> 32) * golden_ratio >> 32);
}

int tmi_claim_set_insert(struct tmi_claim_set *set, const struct tmi_claim *claim)
{
	struct tmi_claim_node *node = set->unused, **link = &set->root;

	if (node)
		set->unused = node->children[0];
	else if (!(node = malloc(sizeof(*node))))
		return tmi_fail_nomem();
	node->claim = *claim;
	node->children[0] = node->children[1] = NULL;
	node->priority = priority_of(node);
	summarise(node);
	for (; *link && (*link)->priority >= node->priority;
	     link = &(*link)->children[side_for(*link, claim)])
		include(*link, node);
	split(*link, claim, node->children);
	*link = summarise(node);
	return 0;
}

void tmi_claim_set_remove(struct tmi_claim_set *set, const struct tmi_claim *name)
{
	struct tmi_claim_node *const node = take_out(&set->root, name);

	node->children[0] = set->unused;
	set->unused = node;
}

void tmi_claim_set_destroy(struct tmi_claim_set *set)
{
	while (set->root)
		tmi_claim_set_remove(set, &set->root->claim);
	while (set->unused) {
		struct tmi_claim_node *const node = set->unused;

		set->unused = node->children[0];
		free(node);
	}
}
