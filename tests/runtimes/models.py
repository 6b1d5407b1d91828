# SPDX-License-Identifier: GPL-2.0-only
"""Writes mobilenet.onnx and encoder.onnx, with seeded weights and any input size, in a folder."""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self.nodes: list = []
        self.constants: list = []
        self.random = np.random.default_rng(1)

    def node(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: object, dtype: str = "f4") -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weights(self, fan_in: int, *shape: int) -> str:
        return self.constant(self.random.normal(0, (2 / fan_in) ** 0.5, shape))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.node("MatMul", x, self.weights(2 * inputs, inputs, outputs))

    def conv(self, x: str, inputs: int, outputs: int, side: int = 1, stride: int = 1, groups: int = 1) -> str:
        kernel = self.weights(inputs // groups * side * side, outputs, inputs // groups, side, side)
        return self.node("Conv", x, kernel, strides=[stride] * 2, pads=[side // 2] * 4, group=groups)

    def relu6(self, x: str) -> str:
        return self.node("Clip", x, self.constant(0), self.constant(6))

    def save(self, path: Path, shape: list[int | str]) -> None:
        self.nodes[-1].output[0] = "output"
        ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)]
                for name, dims in (("input", shape), ("output", None))]
        graph = helper.make_graph(self.nodes, path.stem, *ends, self.constants)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        path.write_bytes(model.SerializeToString())


def mobilenet_v2(path: Path) -> None:
    net, channels = Graph(), 32
    x = net.relu6(net.conv("input", 3, channels, 3, 2))
    for expansion, outputs, repeats, stride in ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2),
                                                (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)):
        for repeat in range(repeats):
            wide = channels * expansion
            y = x if expansion == 1 else net.relu6(net.conv(x, channels, wide))
            y = net.conv(net.relu6(net.conv(y, wide, wide, 3, 1 if repeat else stride, wide)), wide, outputs)
            x, channels = net.node("Add", x, y) if repeat else y, outputs
    x = net.node("GlobalAveragePool", net.relu6(net.conv(x, channels, 1280)))
    net.linear(net.node("Flatten", x), 1280, 1000)
    net.save(path, ["batch", 3, "height", "width"])


def encoder(path: Path, width: int = 256, heads: int = 4, layers: int = 4) -> None:
    net, x = Graph(), "input"

    def split(x: str, order: list[int]) -> str:
        shape = net.constant([0, 0, heads, width // heads], "i8")
        return net.node("Transpose", net.node("Reshape", net.linear(x, width, width), shape), perm=order)

    def add_and_normalise(x: str, y: str) -> str:
        return net.node("LayerNormalization", net.node("Add", x, y), net.constant(np.ones(width)))

    for _ in range(layers):
        scores = net.node("MatMul", split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1]))
        scores = net.node("Softmax", net.node("Mul", scores, net.constant((heads / width) ** 0.5)))
        y = net.node("Transpose", net.node("MatMul", scores, split(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        y = net.node("Reshape", y, net.constant([0, 0, width], "i8"))
        x = add_and_normalise(x, net.linear(y, width, width))
        y = net.node("Relu", net.linear(x, width, 4 * width))
        x = add_and_normalise(x, net.linear(y, 4 * width, width))
    net.save(path, ["batch", "tokens", width])


mobilenet_v2(Path(sys.argv[1], "mobilenet.onnx"))
encoder(Path(sys.argv[1], "encoder.onnx"))
