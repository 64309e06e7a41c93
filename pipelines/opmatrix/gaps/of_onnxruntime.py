"""Known faults of onnxruntime."""

from __future__ import annotations

from functools import partial

import numpy as np

from pipelines.opmatrix.gaps.gap import VALUES, Gap, OptimizerGap, f16

gap = partial(Gap, "onnxruntime")

GAPS = [
    gap(
        "float16",
        "ConvTranspose rounds its partial sums to float16",
        VALUES,
        ("y = ConvTranspose(x, w)", f16([[[1, 1], [1, 0]]]), f16([[[-2048, 2048]], [[0, 1]]])),
        when=lambda call: call.x.dtype == np.float16,
    ),
    OptimizerGap(
        "onnxruntime",
        "GatherSliceToSplitFusion",
        "fusing Gather nodes into Split gives two nodes one name",
        r"two nodes with same node name \(/GatherSliceToSplitFusion",
        [
            """g(float[3, 2] x, float[3, 2] y) => (float[3] z) <int64 i = {0}, int64 j = {1}> {
                a = Gather<axis=1>(x, i)  b = Gather<axis=1>(x, j)
                c = Gather<axis=1>(y, i)  d = Gather<axis=1>(y, j)
                z = Sum(a, b, c, d)}"""
        ],
        fixed_in="1.22.0",
    ),
    OptimizerGap(
        "onnxruntime",
        "MatmulTransposeFusion",
        "fusing Transpose into MatMul needs a float64 kernel that does not exist",
        r"FusedMatMul.*MatmulTransposeFusion",
        [
            """g(double[3, 2] x, double[3, 2] y) => (double[2, 2] z) {
                t = Transpose<perm=[1, 0]>(x)  z = MatMul(t, y)}"""
        ],
        fixed_in="1.26.0",
    ),
]
