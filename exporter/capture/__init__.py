"""Runs a PyTorch program on fake tensors and lowers each operator call as it happens."""
