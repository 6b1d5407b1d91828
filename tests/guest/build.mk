# SPDX-License-Identifier: GPL-2.0-only
TEST_PACKAGES += v4l-utils
