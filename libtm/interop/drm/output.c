// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <string.h>
#include <xf86drm.h>

#include "libtm/interop/drm/output.h"
#include "libtm/interop/frame/frame.h"

/* The caller frees the result, which is NULL if the object has no such property. */
static drmModePropertyRes *find_property(int fd, uint32_t object, const char *name, uint64_t *value)
{
	drmModeObjectProperties *const all =
		drmModeObjectGetProperties(fd, object, DRM_MODE_OBJECT_ANY);
	drmModePropertyRes *found = NULL;

	for (uint32_t i = 0; all && !found && i < all->count_props; i++) {
		found = drmModeGetProperty(fd, all->props[i]);
		*value = all->prop_values[i];
		if (found && strcmp(found->name, name)) {
			drmModeFreeProperty(found);
			found = NULL;
		}
	}
	drmModeFreeObjectProperties(all);
	return found;
}

static uint64_t property_value(int fd, uint32_t object, const char *name)
{
	uint64_t value = 0;
	drmModePropertyRes *const property = find_property(fd, object, name, &value);

	drmModeFreeProperty(property);
	return property ? value : 0;
}

static int find_connector(struct tmi_output *output, const drmModeRes *card, uint32_t wanted)
{
	for (int i = 0; i < card->count_connectors; i++) {
		drmModeConnector *connector;

		if (wanted && card->connectors[i] != wanted)
			continue;
		connector = drmModeGetConnector(output->fd, card->connectors[i]);
		if (connector && connector->connection == DRM_MODE_CONNECTED &&
		    connector->count_modes) {
			output->connector = connector;
			return 0;
		}
		drmModeFreeConnector(connector);
	}
	return wanted ? tmi_fail(ENODEV, "there is no screen on a connector %u", wanted) :
			tmi_fail(ENODEV, "no screen is connected");
}

static bool serves_a_connector(int fd, const drmModeRes *card, uint32_t crtc)
{
	for (int i = 0; i < card->count_connectors; i++)
		if (property_value(fd, card->connectors[i], "CRTC_ID") == crtc)
			return true;
	return false;
}

/* The CRTC that the connector has, or else a free one. Returns its index. */
static int find_crtc(struct tmi_output *output, const drmModeRes *card)
{
	const uint64_t present =
		property_value(output->fd, output->connector->connector_id, "CRTC_ID");
	const uint32_t possible = drmModeConnectorGetPossibleCrtcs(output->fd, output->connector);

	for (int i = 0; i < card->count_crtcs; i++) {
		output->crtc = card->crtcs[i];
		if (present ? output->crtc == present :
			      possible >> i & 1 &&
				      !serves_a_connector(output->fd, card, output->crtc))
			return i;
	}
	return tmi_fail(EBUSY, "no CRTC is free for this screen");
}

static int find_plane(struct tmi_output *output, int crtc_index)
{
	drmModePlaneRes *const all = drmModeGetPlaneResources(output->fd);

	for (uint32_t i = 0; all && !output->plane && i < all->count_planes; i++) {
		drmModePlane *const plane = drmModeGetPlane(output->fd, all->planes[i]);

		if (plane && plane->possible_crtcs >> crtc_index & 1 &&
		    (!plane->crtc_id || plane->crtc_id == output->crtc) &&
		    property_value(output->fd, plane->plane_id, "type") == DRM_PLANE_TYPE_PRIMARY)
			output->plane = plane;
		else
			drmModeFreePlane(plane);
	}
	drmModeFreePlaneResources(all);
	return output->plane ? 0 : tmi_fail(EBUSY, "no primary plane is free for this screen");
}

int tmi_output_find(struct tmi_output *output, int fd, uint32_t connector)
{
	drmModeRes *card;
	int result;

	output->fd = fd;
	card = drmSetClientCap(fd, DRM_CLIENT_CAP_ATOMIC, 1) ? NULL : drmModeGetResources(fd);
	if (!card)
		return tmi_fail(ENOTSUP, "this DRM node has no atomic modesetting: "
					 "open the card that has the screen");
	if (drmIsMaster(fd))
		result = find_connector(output, card, connector) ?: find_crtc(output, card);
	else
		result = tmi_fail(EACCES, "another program is the card's DRM master: "
					  "stop it, or get a lease from it");
	drmModeFreeResources(card);
	return result < 0 ? result : find_plane(output, result);
}

void tmi_output_release(struct tmi_output *output)
{
	drmModeFreeConnector(output->connector);
	drmModeFreePlane(output->plane);
}

int tmi_output_check_format(const struct tmi_output *output, enum tm_pixel_format format)
{
	char others[128] = "";

	for (uint32_t i = 0; i < output->plane->count_formats; i++) {
		const size_t used = strlen(others);
		enum tm_pixel_format other;

		if (output->plane->formats[i] == tm_pixel_format_to_drm(format))
			return 0;
		if (!tm_pixel_format_from_drm(output->plane->formats[i], &other))
			snprintf(others + used, sizeof(others) - used, " %s",
				 tm_pixel_format_name(other));
	}
	return tmi_fail(ENOTSUP, "the display cannot show %s, but has:%s",
			tm_pixel_format_name(format), others);
}

/* The kernel lists the preferred mode first. */
static const drmModeModeInfo *choose_mode(const drmModeConnector *connector,
					  const struct tm_frame_desc *picture)
{
	for (int i = 0; i < connector->count_modes; i++)
		if (connector->modes[i].hdisplay == picture->width &&
		    connector->modes[i].vdisplay == picture->height &&
		    !(connector->modes[i].flags & DRM_MODE_FLAG_INTERLACE))
			return &connector->modes[i];
	return &connector->modes[0];
}

struct setting {
	uint32_t object;
	const char *name;
	uint64_t value;
	const char *choice; /* of an enumeration, which a plane may lack, in place of the value */
};

static int add_setting(int fd, drmModeAtomicReq *request, struct setting setting)
{
	uint64_t present;
	drmModePropertyRes *const property =
		find_property(fd, setting.object, setting.name, &present);
	bool known = property && !setting.choice;
	int err = 0;

	if (!property && setting.choice)
		return 0;
	for (int i = 0; !known && property && i < property->count_enums; i++) {
		known = !strcmp(property->enums[i].name, setting.choice);
		setting.value = property->enums[i].value;
	}
	if (!known)
		err = tmi_fail(ENOTSUP, "the display has no %s", setting.choice ?: setting.name);
	else if (drmModeAtomicAddProperty(request, setting.object, property->prop_id,
					  setting.value) < 0)
		err = tmi_fail_nomem();
	drmModeFreeProperty(property);
	return err;
}

static int add_colours(const struct tmi_output *output, drmModeAtomicReq *request,
		       const struct tm_frame_desc *picture)
{
	static const char *const matrices[] = { NULL, "ITU-R BT.601 YCbCr", "ITU-R BT.709 YCbCr",
						"ITU-R BT.2020 YCbCr" };
	static const char *const ranges[] = { NULL, "YCbCr limited range", "YCbCr full range" };
	const uint32_t plane = output->plane->plane_id;

	if (!picture->matrix || !picture->range)
		return 0;
	return add_setting(output->fd, request, (struct setting){ plane, "COLOR_ENCODING", 0, matrices[picture->matrix] }) ?:
		       add_setting(output->fd, request,
				   (struct setting){ plane, "COLOR_RANGE", 0,
						     ranges[picture->range] });
}

static int add_settings(const struct tmi_output *output, drmModeAtomicReq *request,
			const struct tm_frame_desc *picture, uint32_t framebuffer,
			uint32_t mode_blob)
{
	const drmModeModeInfo *const mode = choose_mode(output->connector, picture);
	const uint64_t width = MIN(picture->width, mode->hdisplay);
	const uint64_t height = MIN(picture->height, mode->vdisplay);
	const uint32_t plane = output->plane->plane_id;
	/* The source is in 16.16 fixed point, and starts on a whole sample of U and V. */
	const struct setting settings[] = {
		{ output->connector->connector_id, "CRTC_ID", output->crtc, NULL },
		{ output->crtc, "MODE_ID", mode_blob, NULL },
		{ output->crtc, "ACTIVE", 1, NULL },
		{ plane, "FB_ID", framebuffer, NULL },
		{ plane, "CRTC_ID", output->crtc, NULL },
		{ plane, "SRC_X", align_down((picture->width - width) / 2, 2) << 16, NULL },
		{ plane, "SRC_Y", align_down((picture->height - height) / 2, 2) << 16, NULL },
		{ plane, "SRC_W", width << 16, NULL },
		{ plane, "SRC_H", height << 16, NULL },
		{ plane, "CRTC_X", (mode->hdisplay - width) / 2, NULL },
		{ plane, "CRTC_Y", (mode->vdisplay - height) / 2, NULL },
		{ plane, "CRTC_W", width, NULL },
		{ plane, "CRTC_H", height, NULL },
	};
	int err = add_colours(output, request, picture);

	for (size_t i = 0; !err && i < ARRAY_SIZE(settings); i++)
		err = add_setting(output->fd, request, settings[i]);
	return err;
}

int tmi_output_set_mode(const struct tmi_output *output, const struct tm_frame_desc *picture,
			uint32_t framebuffer)
{
	const drmModeModeInfo *const mode = choose_mode(output->connector, picture);
	drmModeAtomicReq *request;
	uint32_t mode_blob;
	int err;

	if (drmModeCreatePropertyBlob(output->fd, mode, sizeof(*mode), &mode_blob))
		return tmi_fail_errno("cannot describe a mode to the display");
	request = drmModeAtomicAlloc();
	err = request ? add_settings(output, request, picture, framebuffer, mode_blob) :
			tmi_fail_nomem();
	if (!err && drmModeAtomicCommit(output->fd, request, DRM_MODE_ATOMIC_ALLOW_MODESET, NULL))
		err = tmi_fail_errno("the display cannot show a frame of %ux%u in mode %s",
				     picture->width, picture->height, mode->name);
	drmModeAtomicFree(request);
	drmModeDestroyPropertyBlob(output->fd, mode_blob);
	return err;
}
