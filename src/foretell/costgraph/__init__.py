"""Cost graphs in TensorFlow's `CostGraphDef` format: the model, its files and their analysis."""

from foretell.costgraph.model import (
    AggregatedCost,
    CostGraph,
    DataType,
    Dim,
    Execution,
    InputInfo,
    Node,
    OutputInfo,
    Recording,
    Shape,
)

__all__ = [
    "AggregatedCost",
    "CostGraph",
    "DataType",
    "Dim",
    "Execution",
    "InputInfo",
    "Node",
    "OutputInfo",
    "Recording",
    "Shape",
]
