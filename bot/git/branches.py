"""The names of the branches that the bot keeps."""

BRANCH_PREFIX = "bot/bump-"
