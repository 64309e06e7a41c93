"""PyTorch to ONNX. docs/exporter.md is the manual."""

from exporter.api import Trace, export, trace
from exporter.errors import ExportError
from exporter.feeding import feed
from exporter.graph.builder import Graph
from exporter.graph.values import Value
from exporter.options import DEFAULT_OPSET, MIN_OPSET
from exporter.registry import composite, lowering, lowerings, operators

__all__ = [
    "DEFAULT_OPSET",
    "MIN_OPSET",
    "ExportError",
    "Graph",
    "Trace",
    "Value",
    "composite",
    "export",
    "feed",
    "lowering",
    "lowerings",
    "operators",
    "trace",
]
