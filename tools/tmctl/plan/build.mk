# SPDX-License-Identifier: MIT
TMCTL_LDLIBS += -lcsv -ljansson
