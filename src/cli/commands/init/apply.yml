# Applies each merge, and reports on its pull request.
name: poolwright apply

on:
  push:
    branches: [{branch}]
  workflow_dispatch:
    inputs:
      {cluster-input}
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
  grow{suffix}:
    {grow-order}
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    {environment}
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to report what grew
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: {action}
        with:
          command: apply
          only-grow: true
          file: {file}
          branch: {branch}
          role-arn: ${{ vars.POOLWRIGHT{SUFFIX}_APPLY_ROLE }}

  apply{suffix}:
    {apply-order}
    # One apply at a time. A newer one waits, so that a rollout is never cut short. GitHub keeps only the newest that
    # waits, and that one reports on the merges that it overtook.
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
          approve: ${{ {if-chosen}inputs.approve || '' }}
          allow-delete: ${{ {if-chosen}inputs.allow-delete || false }}
          allow-older: ${{ inputs.allow-older || false }}
          timeout: 340m # stop safely before GitHub's six hours are up
