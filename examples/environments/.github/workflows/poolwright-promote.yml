# Opens a pull request that moves staging to the newest images, and one that moves production to those that staging
# has run for as long as production.yaml asks.
#
# The secret POOLWRIGHT_PIN_TOKEN is a token that may write contents and pull requests. A pull request opened with the
# job's own token would start no workflow, and so would get no plan.
name: poolwright promote

on:
  schedule:
    - cron: "17 5 * * 1-5"
  workflow_dispatch:

permissions: {}

concurrency:
  group: poolwright-promote

jobs:
  pin:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {cluster: staging, region: us-east-2, role: POOLWRIGHT_STAGING_PLAN_ROLE}
          - {cluster: production, region: us-west-2, role: POOLWRIGHT_PRODUCTION_PLAN_ROLE}
    env:
      CLUSTER: ${{ matrix.cluster }}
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
          role-to-assume: ${{ vars[matrix.role] }}
          aws-region: ${{ matrix.region }}
      - name: Install poolwright
        working-directory: ${{ runner.temp }}
        env:
          GH_TOKEN: ${{ github.token }}
          ARCHIVE: poolwright-x86_64-unknown-linux-musl.tar.gz
        run: |
          gh release download v0.2.0 --repo poolwright/poolwright --pattern "$ARCHIVE" --pattern SHA256SUMS
          sha256sum --check --ignore-missing SHA256SUMS
          tar -xzf "$ARCHIVE" poolwright
      - name: Pin the images
        id: pin
        run: |
          code=0
          "$RUNNER_TEMP/poolwright" pin --file "$CLUSTER.yaml" --output markdown >"$RUNNER_TEMP/body.md" || code=$?
          tee --append "$GITHUB_STEP_SUMMARY" <"$RUNNER_TEMP/body.md"
          # 3 means that staging has not run a release for long enough, and that nothing was written.
          [ "$code" = 0 ] || [ "$code" = 3 ]
      - name: Open, update or close the pull request
        # After a failed `pin` too, since staging may have gone back to a release that is older than production's.
        if: ${{ !cancelled() && steps.pin.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ secrets.POOLWRIGHT_PIN_TOKEN }}
          BRANCH: poolwright/pin-${{ matrix.cluster }}
          TITLE: Move ${{ matrix.cluster }} to newer node images
        run: |
          number=$(gh pr list --head "$BRANCH" --json number,isCrossRepository \
            --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          git add --all
          if git diff --cached --quiet; then
            # An earlier run may have offered a release that staging has since gone back from.
            if [ -n "$number" ]; then
              gh pr close "$number" --delete-branch --comment 'The latest run did not offer this release.'
            fi
            exit 0
          fi
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "$TITLE"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -n "$number" ]; then
            gh pr edit "$number" --body-file "$RUNNER_TEMP/body.md"
          else
            gh pr create --head "$BRANCH" --title "$TITLE" --body-file "$RUNNER_TEMP/body.md"
          fi
