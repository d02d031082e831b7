# Applies each merge, and reports on its pull request.
name: poolwright apply

on:
  push:
    branches: ["main"]
  workflow_dispatch:
    inputs:
      cluster:
        description: The cluster that approve and allow-delete are for
        type: choice
        options: ["staging","production"]
      approve:
        description: Go on past the canary that waits in this pool, or in `all`
        type: string
      allow-delete:
        description: Delete the pools that the file no longer has
        type: boolean
      allow-older:
        description: Apply this commit though a later one has been applied
        type: boolean

permissions: {}

jobs:
  # Raises minimums and maximums at once, even while an earlier merge is still rolling.
  grow-staging:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: "staging"
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to report what grew
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: poolwright/poolwright@v0.2.0
        with:
          command: apply
          only-grow: true
          file: "staging.yaml"
          branch: "main"
          role-arn: ${{ vars.POOLWRIGHT_STAGING_APPLY_ROLE }}

  apply-staging:
    needs: grow-staging
    if: ${{ !cancelled() }}
    # One apply at a time. A newer one waits, so that a rollout is never cut short. GitHub keeps only the newest that
    # waits, and that one reports on the merges that it overtook.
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
          approve: ${{ inputs.cluster == 'staging' && inputs.approve || '' }}
          allow-delete: ${{ inputs.cluster == 'staging' && inputs.allow-delete || false }}
          allow-older: ${{ inputs.allow-older || false }}
          timeout: 340m # stop safely before GitHub's six hours are up

  # Raises minimums and maximums at once, even while an earlier merge is still rolling.
  grow-production:
    needs: grow-staging
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: "production"
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to report what grew
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: poolwright/poolwright@v0.2.0
        with:
          command: apply
          only-grow: true
          file: "production.yaml"
          branch: "main"
          role-arn: ${{ vars.POOLWRIGHT_PRODUCTION_APPLY_ROLE }}

  apply-production:
    # Only once staging has all of this commit: not while it has failed, stopped or been deferred.
    needs: [grow-production, apply-staging]
    if: ${{ !cancelled() && needs.apply-staging.result == 'success' && contains(fromJSON('["applied", "unchanged"]'), needs.apply-staging.outputs.outcome) }}
    # One apply at a time. A newer one waits, so that a rollout is never cut short. GitHub keeps only the newest that
    # waits, and that one reports on the merges that it overtook.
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
          approve: ${{ inputs.cluster == 'production' && inputs.approve || '' }}
          allow-delete: ${{ inputs.cluster == 'production' && inputs.allow-delete || false }}
          allow-older: ${{ inputs.allow-older || false }}
          timeout: 340m # stop safely before GitHub's six hours are up
