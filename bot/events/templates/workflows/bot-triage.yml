<% import "parts.jinja" as parts %>
# Judges a pull request when its runs finish, and then bisects, retreats or merges.
name: Bot triage

on:
<< parts.after_tests(watched) >>
  # For what no event announces, such as a review or a pin that has been stuck too long.
  schedule:
    - cron: "41 */6 * * *"
  workflow_dispatch:

permissions: {}

# Each run reads all of a commit's results, so a newer one can replace one that waits.
concurrency:
  group: bot-triage-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}-${{ github.event.workflow_run.head_sha }}

jobs:
  triage:
    name: triage
    runs-on: ubuntu-latest
    timeout-minutes: 30
<< parts.permissions(parts.to_answer) >>
    steps:
<< parts.start() >>
<< parts.app_token(parts.to_answer) >>
<< parts.answer() >>
