"""PyTorch to ONNX. docs/exporter.md is the manual."""

from exporter.api import DEFAULT_OPSET, MIN_OPSET, Trace, export, trace
from exporter.errors import ExportError
from exporter.graph.builder import Graph
from exporter.graph.values import Value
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
    "lowering",
    "lowerings",
    "operators",
    "trace",
]
