# Opens a pull request each week that moves cluster.lock.yaml to the newest images. For a cluster that takes its
# images from another, see examples/environments.
#
# The secret POOLWRIGHT_PIN_TOKEN is a token that may write contents and pull requests. A pull request opened with the
# job's own token would start no workflow, and so would get no plan.
name: poolwright pin

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: poolwright-pin

jobs:
  pin:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      id-token: write # to assume the AWS role
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.POOLWRIGHT_PLAN_ROLE }}
          aws-region: us-west-2
      - name: Install poolwright
        working-directory: ${{ runner.temp }}
        env:
          GH_TOKEN: ${{ github.token }}
          ARCHIVE: poolwright-x86_64-unknown-linux-musl.tar.gz
        run: |
          gh release download v0.2.0 --repo poolwright/poolwright --pattern "$ARCHIVE" --pattern SHA256SUMS
          sha256sum --check --ignore-missing SHA256SUMS
          tar -xzf "$ARCHIVE" poolwright
      - name: Pin the newest images
        run: |
          "$RUNNER_TEMP/poolwright" pin --output markdown | tee "$RUNNER_TEMP/body.md"
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ secrets.POOLWRIGHT_PIN_TOKEN }}
          BRANCH: poolwright/pin-images
          TITLE: Move to the newest node images
        run: |
          git add --all
          if git diff --cached --quiet; then
            exit 0
          fi
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "$TITLE"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          number=$(gh pr list --head "$BRANCH" --json number,isCrossRepository \
            --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          if [ -n "$number" ]; then
            gh pr edit "$number" --body-file "$RUNNER_TEMP/body.md"
          else
            gh pr create --head "$BRANCH" --title "$TITLE" --body-file "$RUNNER_TEMP/body.md"
          fi
