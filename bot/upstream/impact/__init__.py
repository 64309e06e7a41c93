"""Crosses what changed upstream with what this repository uses, before any test runs."""
