"""Cost graphs in TensorFlow's `CostGraphDef` format: the model, its files and their analysis."""

from foretell.costgraph.analysis import Analysis, analyze
from foretell.costgraph.difference import Difference, difference
from foretell.costgraph.graph import CostGraph, Execution, Recording
from foretell.costgraph.model import (
    AggregatedCost,
    DataType,
    Dim,
    InputInfo,
    Node,
    OutputInfo,
    Shape,
)
from foretell.costgraph.runs import read, read_all
from foretell.costgraph.schedule import Schedule, schedule

__all__ = [
    "AggregatedCost",
    "Analysis",
    "CostGraph",
    "DataType",
    "Difference",
    "Dim",
    "Execution",
    "InputInfo",
    "Node",
    "OutputInfo",
    "Recording",
    "Schedule",
    "Shape",
    "analyze",
    "difference",
    "read",
    "read_all",
    "schedule",
]
