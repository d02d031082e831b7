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
  drift{suffix}:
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
      - uses: {action}
        {drift-secrets}
        with:
          file: {file}
          role-arn: ${{ vars.POOLWRIGHT{SUFFIX}_PLAN_ROLE }}
