"""Exports these models from PyTorch, with ONNX Runtime's answers, laid out as ONNX's test data."""

import sys
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch import nn
from torch.nn import functional


class Encoder(nn.Module):
    """Tokens in; the last states and a class out. Token 0 is padding, which attention masks."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 16)
        self.places = nn.Parameter(torch.randn(7, 16))
        layer = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(16, 5)

    def forward(self, tokens):
        states = self.layers(self.words(tokens) + self.places, src_key_padding_mask=tokens == 0)
        return states, self.head(states.mean(1)).argmax(1)


class Segmenter(nn.Module):
    """Group normalization, squeeze-and-excite, and four ways of upsampling."""

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, padding_mode="reflect"), nn.GroupNorm(2, 8), nn.SiLU()
        )
        self.excite = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 2, 1), nn.ReLU6(), nn.Conv2d(2, 8, 1), nn.Hardsigmoid()
        )
        self.up = nn.ConvTranspose2d(8, 8, 3, 2, 1, output_padding=1)
        self.head = nn.Sequential(nn.InstanceNorm2d(16, affine=True), nn.Conv2d(16, 2, 1))

    def forward(self, image):
        small = self.down(image)
        small = small * self.excite(small)
        large = functional.interpolate(small, scale_factor=2, mode="nearest")
        large = large + functional.interpolate(small, size=image.shape[2:], mode="bilinear")
        large = large + functional.interpolate(small, scale_factor=2, mode="bicubic", align_corners=True)
        return self.head(torch.cat([large, self.up(small)], 1))


def without_provenance(model):
    """Stack traces and long names are most of what the exporters write."""
    graph = model.graph
    del graph.value_info[:]
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    kept = {"", *(value.name for value in [*graph.input, *graph.output, *graph.initializer])}
    short = {name: name for name in kept}
    for node in graph.node:
        node.ClearField("name")
        for names in (node.input, node.output):
            names[:] = [short.setdefault(name, f"v{len(short)}") for name in names]
    return model


def export(folder, module, inputs, *, dynamo, opset):
    path = folder / "model.onnx"
    folder.mkdir(exist_ok=True)
    batch = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(
        module.eval(),
        (inputs[:2],),
        path,
        input_names=["x"],
        dynamo=dynamo,
        opset_version=opset,
        external_data=False,
        **batch,
    )
    onnx.save(without_provenance(onnx.load(path)), path)
    outputs = onnxruntime.InferenceSession(path).run(None, {"x": inputs.numpy()})
    data = folder / "test_data_set_0"
    data.mkdir(exist_ok=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(inputs.numpy()), data / "input_0.pb")
    for index, output in enumerate(outputs):
        onnx.save_tensor(onnx.numpy_helper.from_array(output), data / f"output_{index}.pb")


def perturbed(module):
    """So that no bias is 0, no scale is 1 and no two layers are alike."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def main():
    root = Path(sys.argv[1])
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)
    tokens = torch.randint(1, 20, (3, 7))
    tokens[1, 4:] = 0
    encoder = perturbed(Encoder())
    export(root / "encoder_dynamo", encoder, tokens, dynamo=True, opset=20)
    export(root / "encoder_torchscript", encoder, tokens, dynamo=False, opset=14)
    export(root / "segmenter", perturbed(Segmenter()), torch.randn(3, 3, 8, 12), dynamo=True, opset=18)


if __name__ == "__main__":
    main()
