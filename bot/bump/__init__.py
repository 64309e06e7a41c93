"""Choose the target, commit, test, keep one pull request current, find the culprit."""
