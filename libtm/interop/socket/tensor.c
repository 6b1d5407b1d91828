// SPDX-License-Identifier: MIT
/* One tensor to another process. */
#include <unistd.h>

#include <libtm/socket.h>

#include "libtm/interop/socket/message.h"

int tm_tensor_send(struct tm_tensor *tensor, int socket, enum tm_access access, int timeout_ms)
{
	struct tmi_message message = { .kind = TMI_MESSAGE_TENSOR, .layout = TMI_LAYOUT_TENSOR };
	int fds[2];
	int err = tmi_socket_check(socket) ?:
					     tm_tensor_export(tensor, access, fds, &message.offset);

	if (err)
		return err;
	message.tensor = *tm_tensor_desc(tensor);
	err = tmi_message_send(socket, &message, fds, 1, TMI_DEADLINE(timeout_ms));
	close(fds[0]);
	return err;
}

int tm_tensor_receive(int socket, int timeout_ms, struct tm_tensor **out)
{
	struct tmi_delivery delivery;
	const struct tmi_message *const message = &delivery.message;
	struct tm_tensor *tensor = NULL;
	int err = tmi_message_receive(socket, TMI_MESSAGE_TENSOR, &delivery,
				      TMI_DEADLINE(timeout_ms));

	if (err)
		return err;
	err = tm_tensor_create(&message->tensor, NULL, &tensor) ?:
		      tm_tensor_import(tensor, tm_source_dmabuf(delivery.fds[0], message->offset,
								message->tensor.size));
	tmi_delivery_release(&delivery);
	if (err)
		tm_tensor_unref(tensor);
	else
		*out = tensor;
	return err;
}
