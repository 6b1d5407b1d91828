// SPDX-License-Identifier: MIT
/* Finding the test devices, and no real one in their place. */
#include <fcntl.h>
#include <glob.h>
#include <linux/videodev2.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <xf86drm.h>

#include "demo.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

static bool is_vivid_camera(int fd)
{
	struct v4l2_capability about = { 0 };

	return !ioctl(fd, VIDIOC_QUERYCAP, &about) && !strcmp((char *)about.driver, "vivid") &&
	       about.device_caps & V4L2_CAP_VIDEO_CAPTURE;
}

static bool is_vgem(int fd)
{
	drmVersion *const version = drmGetVersion(fd);
	const bool found = version && !strcmp(version->name, "vgem");

	drmFreeVersion(version);
	return found;
}

static bool is_edu(int uevent_fd)
{
	char text[1024] = "";

	return read(uevent_fd, text, sizeof(text) - 1) > 0 && strstr(text, "PCI_ID=1234:11E8");
}

static int find_file(const char *pattern, bool (*matches)(int fd), const char *what, char *path)
{
	glob_t files = { 0 };

	glob(pattern, 0, NULL, &files);
	for (size_t i = 0; i < files.gl_pathc && !*path; i++) {
		const int fd = open(files.gl_pathv[i], O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			continue;
		if (matches(fd))
			snprintf(path, PATH_MAX, "%s", files.gl_pathv[i]);
		close(fd);
	}
	globfree(&files);
	return *path ? EXIT_OK :
		       fail("found no %s: `make demo` runs this in a guest that has one", what);
}

static int find_accelerator(struct devices *devices)
{
	char path[PATH_MAX] = "", name[NAME_MAX + 1];

	if (find_file(PCI_DEVICES "/*/uevent", is_edu, "edu device", path))
		return EXIT_FAILED;
	sscanf(path, PCI_DEVICES "/%255[^/]", name);
	snprintf(devices->accelerator, PATH_MAX, "%s", name);
	snprintf(path, sizeof(path), PCI_DEVICES "/%s/iommu_group", name);
	devices->has_iommu = !access(path, F_OK);
	return EXIT_OK;
}

static int find_disk(char *folder)
{
	FILE *const mounts = setmntent("/proc/self/mounts", "re");

	if (!mounts)
		return fail("cannot list the mounted disks: %m");
	for (const struct mntent *mount; !*folder && (mount = getmntent(mounts));)
		if (!strncmp(mount->mnt_fsname, "/dev/nvme", strlen("/dev/nvme")) &&
		    !access(mount->mnt_dir, W_OK))
			snprintf(folder, PATH_MAX, "%s", mount->mnt_dir);
	endmntent(mounts);
	return *folder ? EXIT_OK : fail("found no NVMe disk: give a folder with --disk");
}

int find_devices(struct devices *devices)
{
	return find_file("/dev/video*", is_vivid_camera, "vivid camera", devices->camera) ||
	       find_file("/dev/dri/card*", is_vgem, "vgem GPU", devices->gpu) ||
	       find_accelerator(devices) || find_disk(devices->disk);
}
