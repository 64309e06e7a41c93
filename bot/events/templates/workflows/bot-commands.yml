<% import "parts.jinja" as parts %>
# Obeys /bot comments from people with write access. `/bot help` lists them.
name: Bot commands

on:
  # Safe for forks: only the default branch is checked out, and the text never reaches a shell.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]

permissions: {}

# A group keeps only one waiting run, so each comment has its own.
concurrency:
  group: bot-command-${{ github.event.comment.id }}

jobs:
  command:
    name: command
    # This only saves a runner. The bot reads the comment and checks its author.
    if: github.event.issue.pull_request && github.event.comment.user.type != 'Bot' && contains(github.event.comment.body, '/bot')
    runs-on: ubuntu-latest
    timeout-minutes: 30
<< parts.permissions(parts.to_answer) >>
    steps:
<< parts.start() >>
<< parts.app_token(parts.to_answer) >>
<< parts.answer() >>
