name: poolwright
description: Plan Kubernetes node pools on a pull request, apply them on merge, and look for drift on a schedule
branding:
  icon: layers
  color: blue

inputs:
  command:
    description: "`plan`, `apply` or `drift`. Default: chosen by the event"
  file:
    description: The config files, by line or comma; globs work
    default: cluster.yaml
  pool:
    description: Only these pools, by line or comma
  approve:
    description: "Approves the waiting canaries of these pools, by line or comma, or of `all`; only in a dispatched apply"
  allow-delete:
    description: "`true` deletes the pools that the file no longer has, and removes what others added to roles and groups"
  allow-older:
    description: "`true` applies the commit though a later one has been applied, as after a force-push"
  only-grow:
    description: "`true` raises minimums and maximums at once, and does nothing else"
  skip-rollout:
    description: "`true` points groups at their new versions and drains no node"
  timeout:
    description: Stop an apply safely after this long, such as `45m`
  branch:
    description: "The only branch that is applied. Default: the repository's default branch"
  role-arn:
    description: "An AWS role to assume with the job's OIDC token; needs `id-token: write`"
  on-drift:
    description: "`issue` (the default) keeps an issue open while there is drift, and `fail` fails the job"
  show-user-data:
    description: "`true` shows the text of user data, which can hold secrets, in comments, issues, the log and the plan file"
  comment:
    description: "`false` writes no comment on the pull request"
  github-token:
    description: The token for comments and issues
    default: ${{ github.token }}
  binary:
    description: "The poolwright to run. Default: the one on PATH, else the Action's own release"
  working-directory:
    description: The folder that `file` and `binary` are relative to
    default: .

outputs:
  changes:
    description: "`true` if the plan has any change"
    value: ${{ steps.run.outputs.changes }}
  create:
    description: How many resources the plan creates
    value: ${{ steps.run.outputs.create }}
  update:
    description: How many resources the plan updates
    value: ${{ steps.run.outputs.update }}
  delete:
    description: How many resources the plan deletes
    value: ${{ steps.run.outputs.delete }}
  nodes-replaced:
    description: How many nodes the plan replaces
    value: ${{ steps.run.outputs.nodes-replaced }}
  outcome:
    description: How the run ended
    value: ${{ steps.run.outputs.outcome }}
  plan-file:
    description: The path of the plan as JSON
    value: ${{ steps.run.outputs.plan-file }}

runs:
  using: composite
  steps:
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # A cancelled job signals only the step's first process, so each `exec` matters.
      run: exec bash "$GITHUB_ACTION_PATH/action/run"
      env:
        POOLWRIGHT_ACTION_REPOSITORY: ${{ github.action_repository }}
        POOLWRIGHT_ACTION_REF: ${{ github.action_ref }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_FILE: ${{ inputs.file }}
        INPUT_POOL: ${{ inputs.pool }}
        INPUT_APPROVE: ${{ inputs.approve }}
        INPUT_ALLOW_DELETE: ${{ inputs.allow-delete }}
        INPUT_ALLOW_OLDER: ${{ inputs.allow-older }}
        INPUT_ONLY_GROW: ${{ inputs.only-grow }}
        INPUT_SKIP_ROLLOUT: ${{ inputs.skip-rollout }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_ROLE_ARN: ${{ inputs.role-arn }}
        INPUT_ON_DRIFT: ${{ inputs.on-drift }}
        INPUT_SHOW_USER_DATA: ${{ inputs.show-user-data }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_BINARY: ${{ inputs.binary }}
