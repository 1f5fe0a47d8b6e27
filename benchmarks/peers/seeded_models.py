"""The networks as ONNX files with seeded weights, so that nothing is fetched and a wrong layer shows."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper


class Builder:
    """Values are names, and `channels` has the second extent of each."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.channels = {"x": shape[1]}
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.random = np.random.default_rng(0)

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = self.channels[inputs[0]]
        return name

    def layer(self, kind: str, x: str, shape: tuple[int, ...], **attributes: Any) -> str:
        names = [f"{role}{len(self.nodes)}" for role in ("weights", "bias")]
        for name, extents in zip(names, (shape, shape[:1]), strict=True):
            values = self.random.standard_normal(extents, np.float32) / math.sqrt(math.prod(shape[1:]))
            self.weights.append(onnx.numpy_helper.from_array(values, name))
        y = self.node(kind, x, *names, **attributes)
        self.channels[y] = shape[0]
        return y

    def conv(self, x: str, filters: int, size: int, stride: int = 1, padded: bool = True) -> str:
        shape = (filters, self.channels[x], size, size)
        return self.layer("Conv", x, shape, strides=[stride] * 2, pads=[size // 2 if padded else 0] * 4)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def pool(self, x: str, size: int, stride: int, padding: int = 0) -> str:
        return self.node("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[padding] * 4)

    def classify_and_save(self, x: str, features: int, classes: int, path: Path) -> None:
        y = self.layer("Gemm", self.node("Flatten", x), (classes, features), transB=1)
        ends = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("x", self.shape), (y, (self.shape[0], classes)))
        ]
        graph = helper.make_graph(self.nodes, path.stem, *ends, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def resnet_50(path: Path) -> None:
    """Version 1.5, with batch normalization folded in, as exporters write it."""
    net = Builder((1, 3, 224, 224))
    x = net.pool(net.relu(net.conv("x", 64, 7, 2)), 3, 2, 1)
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.relu(net.conv(x, width, 1))
            y = net.conv(net.relu(net.conv(y, width, 3, stride)), 4 * width, 1)
            x = net.relu(net.node("Add", y, net.conv(x, 4 * width, 1, stride) if block == 0 else x))
    net.classify_and_save(net.node("GlobalAveragePool", x), 2048, 1000, path)


def mnist_8(path: Path) -> None:
    """The layers of the ONNX Model Zoo's model of that name."""
    net = Builder((1, 1, 28, 28))
    x = net.pool(net.relu(net.conv("x", 8, 5)), 2, 2)
    net.classify_and_save(net.pool(net.relu(net.conv(x, 16, 5)), 3, 3), 256, 10, path)


def classifier(path: Path, batch: int) -> None:
    """What `backplane train` trains."""
    net = Builder((batch, 1, 28, 28))
    x = "x"
    for filters in (32, 64):
        x = net.pool(net.relu(net.conv(x, filters, 3, padded=False)), 2, 2)
    net.classify_and_save(x, 1600, 10, path)
