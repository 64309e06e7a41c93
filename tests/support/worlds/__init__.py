"""Seeded CI worlds whose truth is known. Their truth shares no code with the judge."""
