name: Palisade
description: Run a step in a sandbox, with masked secrets, an audit log and a job summary
branding:
  icon: shield
  color: green

inputs:
  run:
    description: A Bash script to run inside the sandbox. Leave it out to run configured commands.
    default: ""
  commands:
    description: Names of commands in palisade.toml. With neither this nor `run`, all of them run.
    default: ""
  options:
    description: More options for `palisade run`. Quotes group words; nothing is expanded.
    default: ""
  config-ref:
    description: >-
      The commit, branch or tag whose palisade.toml is the policy. Empty reads the
      checked-out file, which may then only narrow the sandbox.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.sha }}
  working-directory:
    description: Where to run.
    default: .
  binary:
    description: >-
      The palisade program. By default, one on PATH outside the workspace, else this
      action's own release, else a build of its source.
    default: ""
  install-only:
    description: Set it to true to put `palisade` on PATH for the later steps, and run nothing.
    default: "false"
  cache:
    description: Set it to false if what sandboxed commands download and build should not be kept for later jobs.
    default: "true"
  releases:
    description: A mirror of this action's releases, as the URL above their vVERSION directories.
    default: ""
  apparmor:
    description: >-
      On GitHub's hosted runners, use sudo to let a root-owned copy of Palisade have
      user namespaces. Set it to false to leave the machine as it is.
    default: "true"
  token:
    description: Fetches `config-ref` when the checkout lacks it, and a release's provenance. The command never gets it.
    default: ${{ github.token }}

outputs:
  status:
    description: passed, failed, timed_out, cancelled, blocked, skipped or error
    value: ${{ steps.palisade.outputs.status }}
  exit-code:
    description: The exit code of `palisade run`
    value: ${{ steps.palisade.outputs.exit-code }}
  audit-hash:
    description: The hash of the last audit record, for `palisade audit verify --hash`
    value: ${{ steps.palisade.outputs.audit-hash }}
  outputs:
    description: What the command wrote to GITHUB_OUTPUT, as a JSON object; empty if it wrote nothing
    value: ${{ steps.palisade.outputs.outputs }}

runs:
  using: composite
  steps:
    - run: exec bash "$GITHUB_ACTION_PATH/integrations/github-action.sh" locate
      id: locate
      shell: bash
      env:
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_RELEASES: ${{ inputs.releases }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_CACHE: ${{ inputs.cache }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
    - if: steps.locate.outputs.work-key != ''
      uses: actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        path: ${{ steps.locate.outputs.work-path }}
        key: ${{ steps.locate.outputs.work-key }}${{ github.sha }}
        restore-keys: ${{ steps.locate.outputs.work-key }}
    - if: steps.locate.outputs.cache-key != ''
      uses: actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
      with:
        path: ${{ steps.locate.outputs.cache-path }}
        key: ${{ steps.locate.outputs.cache-key }}
    - id: palisade
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_COMMANDS: ${{ inputs.commands }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_CONFIG_REF: ${{ inputs.config-ref }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_RELEASES: ${{ inputs.releases }}
        INPUT_INSTALL_ONLY: ${{ inputs.install-only }}
        INPUT_APPARMOR: ${{ inputs.apparmor }}
        INPUT_TOKEN: ${{ inputs.token }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: exec bash "$GITHUB_ACTION_PATH/integrations/github-action.sh"
