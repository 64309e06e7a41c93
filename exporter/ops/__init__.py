"""Lowerings, one module per operator family. Every module here is imported automatically."""
