# This file is yours to edit. It runs only in jobs that have no secret.
name: Install the project's requirements
description: Jobs see the packages of the `python` on the path, with the pinned ONNX laid over them.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        << setup | indent(8) >>
