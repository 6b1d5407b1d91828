# SPDX-License-Identifier: MIT
TMCTL_LDLIBS += -ljansson
