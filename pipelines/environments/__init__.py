"""A dependency at any release, weekly or commit, laid over the user's packages."""
