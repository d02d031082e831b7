name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/poolwright
            ~/.cargo/registry
          key: check-${{ hashFiles('Cargo.lock', 'Cargo.toml', '**/requirements.txt', 'tests/*/install') }}
          restore-keys: check-
      - run: rustup toolchain install stable --profile default && rustup default stable
      - name: Allow the network namespace that the workflow tests run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
        env:
          # A hosted runner has cgroup v2 and is not root, so the run says that it left those tests out.
          POOLWRIGHT_REAL_NODES: optional
