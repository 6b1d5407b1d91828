// SPDX-License-Identifier: GPL-2.0-only
/* A graph of 10,000 tensors through a manager, beside allocating each when it is needed. */
#include <stdlib.h>

#include <libtm/registry.h>

#include "libtm/base/util.h"
#include "tests/bench/common/bench.h"
#include "tests/common/random.h"

#define TENSORS 10000
#define SECONDS 1.0

/* Layer i writes tensor i, and is the last to read those in its list. */
struct graph {
	struct tm_desc descs[TENSORS];
	int first_dying[TENSORS], next_dying[TENSORS];
	struct tm_tensor *tensors[TENSORS];
	void *pointers[TENSORS];
	struct tm_factory *factory;
	struct tm_manager *manager;
};

#define for_each_dying(tensor, graph, layer)                          \
	for (int tensor = (graph)->first_dying[layer]; (tensor) >= 0; \
	     (tensor) = (graph)->next_dying[tensor])

/* A chain, in which one tensor in four is read again up to eight layers on. */
static void invent(struct graph *graph)
{
	uint64_t seed = 1;

	for (int i = 0; i < TENSORS; i++)
		graph->first_dying[i] = -1;
	for (int i = 0; i < TENSORS; i++) {
		const int64_t channels = 8 << random_below(&seed, 5),
			      side = 7 << random_below(&seed, 3);
		const int span = random_below(&seed, 4) ? 1 : 2 + (int)random_below(&seed, 7);
		const int last = MIN(i + span, TENSORS - 1);

		bench_check(tm_desc_init(&graph->descs[i], TM_F32, TM_NCHW,
					 TM_DIMS(1, channels, side, side)),
			    "descriptor");
		graph->next_dying[i] = graph->first_dying[last];
		graph->first_dying[last] = i;
	}
}

static void record(void *context)
{
	struct graph *graph = context;

	bench_check(tm_manager_reset(graph->manager), "reset");
	for (int i = 0; i < TENSORS; i++) {
		bench_check(tm_factory_create_tensor(graph->factory, &graph->descs[i], true,
						     &graph->tensors[i]),
			    "tensor");
		bench_check(tm_manager_begin_lifetime(graph->manager, graph->tensors[i]), "begin");
		tm_tensor_unref(graph->tensors[i]);
		for_each_dying(dying, graph, i) bench_check(
			tm_manager_end_lifetime(graph->manager, graph->tensors[dying]), "end");
	}
}

static void record_and_plan(void *context)
{
	record(context);
	bench_check(tm_manager_plan(((struct graph *)context)->manager, NULL), "plan");
}

static void acquire_and_release(void *context)
{
	struct graph *graph = context;

	bench_check(tm_manager_acquire(graph->manager) ?: tm_manager_release(graph->manager),
		    "cycle");
}

static void map_each(void *context)
{
	struct graph *graph = context;

	for (int i = 0; i < TENSORS; i++)
		bench_check(
			tm_tensor_map(graph->tensors[i], TM_WRITE, TM_FOREVER, &graph->pointers[i]) ?:
				tm_tensor_unmap(graph->tensors[i]),
			"map");
}

static void allocate_as_needed(void *context)
{
	struct graph *graph = context;

	for (int i = 0; i < TENSORS; i++) {
		if (posix_memalign(&graph->pointers[i], 64, graph->descs[i].size))
			abort();
		for_each_dying(dying, graph, i) free(graph->pointers[dying]);
	}
}

static void compare(struct graph *graph, const char *name, void (*ours)(void *))
{
	struct bench_contender contenders[] = { { ours, graph, 0 },
						{ allocate_as_needed, graph, 0 } };

	bench_compare(contenders, ARRAY_SIZE(contenders), SECONDS);
	bench_row("ns", contenders[0].ns / TENSORS, "posix_memalign, 1 run",
		  contenders[1].ns / TENSORS, "manager of 10,000, per tensor: %s", name);
}

int main(void)
{
	static struct graph graph;
	TM_OPTS(tm_plan_result, plan);

	invent(&graph);
	bench_check(tm_factory_create("cpu", NULL, &graph.factory), "factory");
	graph.manager = tm_factory_manager(graph.factory);
	compare(&graph, "create, record (once)", record);
	compare(&graph, "those and plan (once)", record_and_plan);
	compare(&graph, "acquire, release", acquire_and_release);
	bench_check(tm_manager_acquire(graph.manager) ?: tm_manager_plan(graph.manager, &plan),
		    "acquire");
	compare(&graph, "map, unmap", map_each);
	bench_row("KiB", (double)plan.size / 1024, "lower bound", (double)plan.bound / 1024,
		  "manager of 10,000: block size");
	tm_factory_destroy(graph.factory);
	return 0;
}
