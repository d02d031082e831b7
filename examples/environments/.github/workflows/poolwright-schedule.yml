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
  apply-staging:
    # The group of the apply workflow, so that the two take turns.
    concurrency:
      group: poolwright-apply-staging
      cancel-in-progress: false
    runs-on: ubuntu-latest
    environment: "staging"
    outputs:
      outcome: ${{ steps.apply.outputs.outcome }}
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to report the outcome
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # an older commit than the one last applied is refused
          persist-credentials: false
      - uses: poolwright/poolwright@v0.2.0
        id: apply
        env:
          "SLACK_WEBHOOK_URL": ${{ secrets.SLACK_WEBHOOK_URL }}
        with:
          command: apply
          file: "staging.yaml"
          branch: "main"
          role-arn: ${{ vars.POOLWRIGHT_STAGING_APPLY_ROLE }}
          timeout: 340m # stop safely before GitHub's six hours are up

  apply-production:
    # Only once staging has all of this commit: not while it has failed, stopped or been deferred.
    needs: apply-staging
    if: contains(fromJSON('["applied", "unchanged"]'), needs.apply-staging.outputs.outcome)
    # The group of the apply workflow, so that the two take turns.
    concurrency:
      group: poolwright-apply-production
      cancel-in-progress: false
    runs-on: ubuntu-latest
    environment: "production"
    outputs:
      outcome: ${{ steps.apply.outputs.outcome }}
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to report the outcome
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # an older commit than the one last applied is refused
          persist-credentials: false
      - uses: poolwright/poolwright@v0.2.0
        id: apply
        env:
          "SLACK_WEBHOOK_URL": ${{ secrets.SLACK_WEBHOOK_URL }}
        with:
          command: apply
          file: "production.yaml"
          branch: "main"
          role-arn: ${{ vars.POOLWRIGHT_PRODUCTION_APPLY_ROLE }}
          timeout: 340m # stop safely before GitHub's six hours are up
