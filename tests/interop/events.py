"""Reads the event files in DIR as TensorBoard's server does, and checks what it would show."""

import io
import sys

import numpy as np
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

run = EventAccumulator(sys.argv[1]).Reload()
for tag, plugin in (("loss/d", "scalars"), ("samples", "images"), ("weights", "histograms")):
    assert run.SummaryMetadata(tag).plugin_data.plugin_name == plugin

losses = [(event.step, make_ndarray(event.tensor_proto).item()) for event in run.Tensors("loss/d")]
assert losses == [(1, 0), (2, 0), (3, 1), (4, 2), (5, 2)], losses

width, height, png = make_ndarray(run.Tensors("samples")[0].tensor_proto)
assert (width, height) == (b"4", b"2")
np.testing.assert_array_equal(np.array(Image.open(io.BytesIO(png))), np.arange(24).reshape(2, 4, 3))

left, right, counts = make_ndarray(run.Tensors("weights")[0].tensor_proto).T
np.testing.assert_array_equal(counts, np.histogram([-1, 0.1, 0.1, 3], bins=64)[0])
assert (left[0], right[-1]) == (-1, 3)
assert make_ndarray(run.Tensors("constant")[0].tensor_proto).tolist() == [[2, 2, 3]]

first, second = run.Graph().node
assert (second.name, second.op, second.device) == ("tower0/relu", "Relu", "cpu:1")
assert list(second.input) == ["image", "^image"]
assert [[dim.size for dim in shape.dim] for shape in first.attr["_output_shapes"].list.shape] == [[-1, 28], []]
