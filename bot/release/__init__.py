"""Advances viable/strict, and proposes and publishes releases."""
