name: Build poolwright
description: Build this commit of poolwright, cache the binary, and put it on PATH for the Action

# It is an action of its own so that those who use a release do not depend on actions/cache.
runs:
  using: composite
  steps:
    - id: locate
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/run" locate
    - id: restore
      uses: actions/cache/restore@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        key: ${{ steps.locate.outputs.key }}
        path: ${{ steps.locate.outputs.folder }}
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/run" install
    # At once, because actions/cache saves nothing after a job that fails.
    - if: steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        key: ${{ steps.locate.outputs.key }}
        path: ${{ steps.locate.outputs.folder }}
