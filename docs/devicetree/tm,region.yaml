# SPDX-License-Identifier: MIT
%YAML 1.2
---
$id: http://devicetree.org/schemas/misc/tm,region.yaml#
$schema: http://devicetree.org/meta-schemas/core.yaml#

title: Reserved memory offered through /dev/tm

description: |
  Each node gives one child of /reserved-memory to the tm module, under a name that programs ask
  for. That child is whole pages, and one of:

  - a "shared-dma-pool" that is "reusable", which needs CONFIG_DMA_CMA. Its arenas may be cached
    or write-combined.
  - "no-map". Its arenas are write-combined, and no other node may refer to it.

properties:
  compatible:
    const: tm,region

  label:
    description: The region's name, 1 to 63 characters, and unique among these nodes.

  memory-region:
    maxItems: 1

required:
  - compatible
  - label
  - memory-region

additionalProperties: false

examples:
  - |
    tm-npu {
        compatible = "tm,region";
        label = "npu";
        memory-region = <&npu_memory>;
    };
