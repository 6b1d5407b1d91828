// SPDX-License-Identifier: MIT
/* What a userspace driver does with libtm: get bus addresses, and bracket the device's work. */
#include <string.h>

#include "demo.h"

/* A transfer stays within one page, so it is one range on the bus. */
#define PART_SPACING 4096

int accelerator_open(struct accelerator *accelerator, const char *name)
{
	TM_OPTS(tm_device_opts, device_opts, .address_bits = EDU_ADDRESS_BITS);
	TM_OPTS(tm_tensor_opts, opts, .flags = TM_TENSOR_SHAREABLE);
	const int err = edu_open(&accelerator->edu, name);
	struct tm_desc desc;

	if (err)
		return fail("cannot drive %s: %s", name, strerror(-err));
	tm_desc_init(&desc, TM_U8, TM_PLAIN, TM_DIMS(EDU_MAX_TRANSFER));
	return check_call(tm_device_open(name, &device_opts, &accelerator->device) ?:
				  tm_tensor_create(&desc, &opts, &accelerator->output),
			  "open the accelerator");
}

void accelerator_close(struct accelerator *accelerator)
{
	tm_tensor_unref(accelerator->output);
	tm_device_close(accelerator->device);
	edu_close(&accelerator->edu);
}

static int copy_by_dma(struct accelerator *accelerator, struct tm_tensor *input)
{
	const struct tm_use uses[] = { { input, TM_READ }, { accelerator->output, TM_WRITE } };
	struct tm_device *const device = accelerator->device;
	int err = tm_tensor_bus_address(input, device, &accelerator->input_address) ?:
			  tm_tensor_bus_address(accelerator->output, device,
						&accelerator->output_address);

	if (check_call(err ?: tm_device_begin(device, uses, 2, DEMO_TIMEOUT_MS),
		       "give tensors to the accelerator"))
		return EXIT_FAILED;
	err = edu_read(&accelerator->edu, accelerator->input_address, EDU_MAX_TRANSFER) ?:
		      edu_write(&accelerator->edu, accelerator->output_address, EDU_MAX_TRANSFER);
	if (check_call(tm_device_end(device, uses, 2), "take tensors back from the accelerator"))
		return EXIT_FAILED;
	return err ? fail("the accelerator's DMA failed: %s", strerror(-err)) : EXIT_OK;
}

int accelerator_run(struct accelerator *accelerator, struct tm_frame *frame, const uint8_t *picture)
{
	const size_t offset = accelerator->runs++ * PART_SPACING;
	struct tm_tensor *part;
	int status;

	if (check_call(tm_tensor_view(tm_frame_buffer(frame, 0),
				      tm_tensor_desc(accelerator->output), offset, &part),
		       "take a part of a frame"))
		return EXIT_FAILED;
	status = wipe(accelerator->output) ?: copy_by_dma(accelerator, part);
	tm_tensor_unref(part);
	accelerator->expected = picture + offset;
	return status ?:
			check_bytes(accelerator->output, accelerator->expected, EDU_MAX_TRANSFER,
				    "the accelerator's output");
}
