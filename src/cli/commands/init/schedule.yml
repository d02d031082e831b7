# Finishes rollouts that waited for a window or were cancelled. It also undoes edits made by hand, unless that would
# remove a node. Give it the same inputs as the apply workflow.
#
# It is apart from that one because GitHub disables a scheduled workflow in a public repository after 60 quiet days.
name: poolwright schedule

on:
  schedule:
    - cron: "17 * * * *"

permissions: {}

jobs:
  apply{suffix}:
    {schedule-order}
    # The group of the apply workflow, so that the two take turns.
    concurrency:
      group: poolwright-apply{suffix}
      cancel-in-progress: false
    runs-on: ubuntu-latest
    {environment}
    {outputs}
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to report the outcome
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # an older commit than the one last applied is refused
          persist-credentials: false
      - uses: {action}
        {step}
        {apply-secrets}
        with:
          command: apply
          file: {file}
          branch: {branch}
          role-arn: ${{ vars.POOLWRIGHT{SUFFIX}_APPLY_ROLE }}
          timeout: 340m # stop safely before GitHub's six hours are up
