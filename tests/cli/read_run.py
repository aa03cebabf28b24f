"""Prints what the real safetensors, TensorBoard and json read in a run's folder."""

import json
import pathlib
import sys

import safetensors
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

folder = pathlib.Path(sys.argv[1])
with safetensors.safe_open(folder / sys.argv[2], "numpy") as file:
    print("checkpoint", file.metadata()["step"], file.get_tensor("gen/fc/W").shape)

print("stats", [json.loads(line)["step"] for line in (folder / "stats.jsonl").open()])

events = EventAccumulator(str(folder), size_guidance={"tensors": 0}).Reload()
for tag in ("g_loss", "samples", "gen/fc/W"):
    plugin = events.SummaryMetadata(tag).plugin_data.plugin_name
    print(plugin, [event.step for event in events.Tensors(tag)])
nodes = events.Graph().node
names = {node.name for node in nodes}
inputs = {name.lstrip("^") for node in nodes for name in node.input}
print("graph", len(names) == len(nodes), inputs <= names, "optimize/d_op" in names)
