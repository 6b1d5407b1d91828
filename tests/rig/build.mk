# SPDX-License-Identifier: GPL-2.0-only
LINT_FORMAT_ONLY += tests/rig/faulty/%
