"""Compares an export with real runs of the model."""
