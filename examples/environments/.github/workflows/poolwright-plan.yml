# Comments on each pull request with what merging it would change.
name: poolwright plan

on:
  pull_request:
    branches: ["main"]

permissions: {}

concurrency:
  group: poolwright-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan-staging:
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
      - uses: poolwright/poolwright@v0.2.0
        with:
          file: "staging.yaml"
          role-arn: ${{ vars.POOLWRIGHT_STAGING_PLAN_ROLE }}

  plan-production:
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
      - uses: poolwright/poolwright@v0.2.0
        with:
          file: "production.yaml"
          role-arn: ${{ vars.POOLWRIGHT_PRODUCTION_PLAN_ROLE }}
