"""What `--device cuda` needs of the machine."""

from __future__ import annotations

import functools

import torch

from pipelines.errors import UserError
from pipelines.opmatrix import runtimes


def check_cuda() -> None:
    if not torch.cuda.is_available():
        why = "it finds no NVIDIA GPU" if torch.version.cuda else "it was built without CUDA"
        raise UserError(
            f"CUDA was not run: PyTorch {torch.__version__} cannot use it, because {why}. "
            "Use a machine with a GPU and a CUDA build of PyTorch, or --device cpu."
        )
    if runtimes.has_cuda_provider():
        try:
            runtimes.open_session(runtimes.identity_model(), "cuda")
        except Exception as error:
            raise UserError(
                f"CUDA was not run: onnxruntime's CUDA provider does not start ({error}). "
                "Install the CUDA and cuDNN versions that it was built for."
            ) from error


@functools.cache
def use_full_precision() -> None:
    """TF32 keeps 10 bits of each factor, too few for a reference value."""
    if torch.cuda.is_available():
        torch.cuda.init()  # which makes its generators
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
