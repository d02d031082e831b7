# Comments on each pull request with what merging it would change.
name: poolwright plan

on:
  pull_request:
    branches: [{branch}]

permissions: {}

concurrency:
  group: poolwright-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan{suffix}:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      pull-requests: write # to comment
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the plan is compared with the base branch
          persist-credentials: false
      - uses: {action}
        with:
          file: {file}
          role-arn: ${{ vars.POOLWRIGHT{SUFFIX}_PLAN_ROLE }}
