"""The user's repository: trees, commits, logs and origin."""
