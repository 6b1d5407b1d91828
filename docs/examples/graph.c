// SPDX-License-Identifier: MIT
/* Runs out = relu(2 * in + 1) + in through a registry, a factory and its memory manager. */
#include <stdio.h>
#include <stdlib.h>

#include <libtm/copy.h>
#include <libtm/registry.h>

#define COUNT 1024

enum {
	IN,
	DOUBLED,
	BIASED,
	RELU,
	OUT,
	TENSORS
};

/* output = max(scale * input + bias, floor) + skip */
static const struct layer {
	int output, input, skip;
	float scale, bias, floor;
	bool in_place;
} layers[] = {
	{ DOUBLED, IN, -1, 2, 0, -1e9F, false },
	{ BIASED, DOUBLED, -1, 1, 1, -1e9F, false },
	{ RELU, BIASED, -1, 1, 0, 0, true },
	{ OUT, RELU, IN, 1, 0, -1e9F, false },
};

#define LAYERS (sizeof(layers) / sizeof(layers[0]))

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", tm_error_message());
		exit(1);
	}
}

static void record_lifetimes(struct tm_manager *manager, struct tm_tensor *const *tensors)
{
	check(tm_manager_keep(manager, tensors[IN]));
	for (const struct layer *layer = layers; layer < layers + LAYERS; layer++) {
		struct tm_tensor *output = tensors[layer->output], *input = tensors[layer->input];

		if (layer->in_place) {
			check(tm_manager_begin_in_place(manager, output, input));
			continue;
		}
		check(tm_manager_begin_lifetime(manager, output));
		if (layer->input != IN)
			check(tm_manager_end_lifetime(manager, input));
	}
	check(tm_manager_end_lifetime(manager, tensors[OUT]));
}

static float *map(struct tm_tensor *tensor, enum tm_access access)
{
	void *data;

	check(tm_tensor_map(tensor, access, TM_FOREVER, &data));
	return data;
}

static void run_layer(const struct layer *layer, struct tm_tensor *const *tensors)
{
	const float *input = map(tensors[layer->input], TM_READ);
	const float *skip = layer->skip < 0 ? NULL : map(tensors[layer->skip], TM_READ);
	float *output = map(tensors[layer->output], TM_WRITE);

	for (int i = 0; i < COUNT; i++) {
		const float value = layer->scale * input[i] + layer->bias;

		output[i] = (value > layer->floor ? value : layer->floor) + (skip ? skip[i] : 0);
	}
	check(tm_tensor_unmap(tensors[layer->output]));
	check(tm_tensor_unmap(tensors[layer->input]));
	if (skip)
		check(tm_tensor_unmap(tensors[layer->skip]));
}

int main(void)
{
	static float in[COUNT] = { -3, 5 }, out[COUNT];
	struct tm_tensor *tensors[TENSORS];
	TM_OPTS(tm_plan_result, plan);
	struct tm_registry *registry;
	struct tm_factory *factory;
	struct tm_desc desc;

	check(tm_registry_create(&registry));
	check(tm_factory_create("cpu", NULL, &factory));
	check(tm_registry_add_factory(registry, factory));

	check(tm_desc_init(&desc, TM_F32, TM_NC, TM_DIMS(1, COUNT)));
	for (int i = 0; i < TENSORS; i++)
		check(tm_factory_create_tensor(factory, &desc, true, &tensors[i]));
	record_lifetimes(tm_factory_manager(factory), tensors);
	check(tm_manager_plan(tm_factory_manager(factory), &plan));

	check(tm_registry_acquire(registry));
	check(tm_tensor_copy_from(tensors[IN], in, sizeof(in)));
	for (size_t i = 0; i < LAYERS; i++)
		run_layer(&layers[i], tensors);
	check(tm_tensor_copy_to(tensors[OUT], out, sizeof(out)));
	check(tm_registry_release(registry));

	printf("%d tensors of %zu bytes ran in %llu; -3 and 5 became %g and %g\n", TENSORS,
	       sizeof(in), (unsigned long long)plan.size, out[0], out[1]);
	for (int i = 0; i < TENSORS; i++)
		tm_tensor_unref(tensors[i]);
	tm_registry_destroy(registry);
	return out[0] != -3 || out[1] != 16;
}
