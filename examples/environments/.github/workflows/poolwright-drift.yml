# Keeps an issue open while the cloud differs from the file.
name: poolwright drift

on:
  schedule:
    - cron: "7 */6 * * *"

permissions: {}

concurrency:
  group: poolwright-drift
  cancel-in-progress: false

jobs:
  drift-staging:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      issues: write # to open, update and close the issue
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: poolwright/poolwright@v0.2.0
        with:
          file: "staging.yaml"
          role-arn: ${{ vars.POOLWRIGHT_STAGING_PLAN_ROLE }}

  drift-production:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write # to assume the AWS role
      issues: write # to open, update and close the issue
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: poolwright/poolwright@v0.2.0
        with:
          file: "production.yaml"
          role-arn: ${{ vars.POOLWRIGHT_PRODUCTION_PLAN_ROLE }}
