/* SPDX-License-Identifier: MIT */
/* The KMS objects behind one screen: a connector, a CRTC and its primary plane. */
#ifndef LIBTM_INTEROP_OUTPUT_H
#define LIBTM_INTEROP_OUTPUT_H

#include <xf86drmMode.h>

#include <libtm/pixel.h>

struct tmi_output {
	int fd;
	drmModeConnector *connector;
	uint32_t crtc;
	drmModePlane *plane;
};

/* `connector` is an id, or 0 for the first that has a screen. Release it after a failure too. */
int tmi_output_find(struct tmi_output *output, int fd, uint32_t connector);
void tmi_output_release(struct tmi_output *output);

/* -ENOTSUP, with the formats that it has, if the plane cannot show this one. */
int tmi_output_check_format(const struct tmi_output *output, enum tm_pixel_format format);

/* Returns when the screen has changed. */
int tmi_output_set_mode(const struct tmi_output *output, const struct tm_frame_desc *picture,
			uint32_t framebuffer);

#endif
