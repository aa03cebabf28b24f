"""Usage: models.py FOLDER. Writes small models as PyTorch exports them, each with what PyTorch computes.

NAME.npz has the input x, the output y, and the gradients of sum(y^2) by the parameters' names.
"""

import pathlib
import sys
import warnings

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import TensorProto, helper
from torch import nn

folder = pathlib.Path(sys.argv[1])
warnings.simplefilter("ignore")
torch.manual_seed(0)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8)
        self.inner, self.gate = nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Conv2d(8, 8, 1)
        self.up, self.fc = nn.ConvTranspose2d(8, 4, 3, 2, 1, 1), nn.Linear(12, 5)
        for tensor in (self.norm.weight, self.norm.bias, self.norm.running_mean, self.norm.running_var):
            tensor.data.uniform_(0.5, 1.5)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.stem(x))), 3, 2, 1, ceil_mode=True)
        x = x + self.inner(x) * torch.sigmoid(self.gate(x.mean((2, 3), keepdim=True)))
        x = torch.cat([self.up(x), F.interpolate(x, scale_factor=2, mode="bilinear")], 1)
        return self.fc(F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1))


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.token = nn.Conv2d(3, 8, 4, 4), nn.Parameter(torch.randn(1, 1, 8))
        self.places, self.norm, self.qkv = nn.Parameter(torch.randn(1, 64, 8)), nn.LayerNorm(8), nn.Linear(8, 24)
        self.lstm = nn.LSTM(8, 3, batch_first=True, bidirectional=True)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.size(0), -1, -1), x], 1)
        x = x + self.places[:, : x.size(1)]
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        q, k, v = (part.view(x.size(0), x.size(1), 2, 4).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
        return self.lstm(F.gelu(mixed))[0][:, -1]


def export(name, model, is_free=True, version=17):
    free = {"x": {0: "n", 2: "h", 3: "w"}} if is_free else None
    options = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": free, "opset_version": version}
    traced = (torch.randn(1, 3, 16, 16),)
    torch.onnx.export(model.eval(), traced, folder / f"{name}.onnx", dynamo=False, do_constant_folding=False, **options)
    x = torch.randn(3, 3, 20, 12)
    y = model(x)
    y.square().sum().backward()
    gradients = {key: parameter.grad.numpy() for key, parameter in model.named_parameters()}
    np.savez(folder / f"{name}.npz", x=x.numpy(), y=y.detach().numpy(), **gradients)


def by_hand(name, nodes, initializers=(), functions=()):
    x, y = (helper.make_tensor_value_info(port, TensorProto.FLOAT, ["n"]) for port in "xy")
    graph = helper.make_graph(nodes, name, [x], [y], initializers)
    sets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    onnx.save(helper.make_model(graph, opset_imports=sets, functions=functions), folder / f"{name}.onnx")


def with_data_at(name, location):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value=location)
    by_hand(name, [helper.make_node("Add", ["x", "w"], ["y"])], [weights])


def function(name, node):
    sets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, ["a"], ["b"], [node], sets, ["slope"])


export("residual", Residual())
export("old", Residual(), version=11)
export("attending", Attending())
export("traced", Residual(), is_free=False)
torch.save({"fc.weight": torch.arange(6.0).view(3, 2).T, "fc.bias": torch.ones(2).half()}, folder / "new.pth")
torch.save(torch.load(folder / "new.pth"), folder / "old.pth", _use_new_zipfile_serialization=False)
torch.save(nn.Linear(1, 1), folder / "whole.pth")

node = helper.make_node
by_hand(
    "refused",
    [
        node("NonZero", ["x"], ["a"], "first"),
        node("Det", ["a"], ["b"], "second"),
        node("Relu", ["x"], ["c"], "third", odd=1),
        node("Add", ["b", "c"], ["y"]),
    ],
)
leak = node("LeakyRelu", ["a"], ["b"])
leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
leak.attribute[0].ref_attr_name = "slope"
by_hand("function", [node("Leak", ["x"], ["y"], domain="own", slope=0.25)], functions=[function("Leak", leak)])
again = function("Again", node("Again", ["a"], ["b"], domain="own"))
by_hand("endless", [node("Again", ["x"], ["y"], domain="own")], functions=[again])
np.float32([10, 20]).tofile(folder / "weights.data")
(folder / "inner").mkdir()
(folder / "inner/link.data").symlink_to(folder / "weights.data")
with_data_at("beside", "weights.data")
with_data_at("inner/above", "../weights.data")
with_data_at("inner/absolute", str(folder / "weights.data"))
with_data_at("inner/linked", "link.data")
