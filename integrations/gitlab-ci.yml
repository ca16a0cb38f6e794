# Include this file, then give a job `extends: .palisade`. See docs/ci.md.
.palisade:
  variables:
    # Names of commands in palisade.toml, and more options for `palisade run`, split at spaces.
    PALISADE_COMMANDS: --all
    PALISADE_OPTIONS: --keep-going
  script:
    - |
      # Artifacts must lie in the checkout, where the command can write, so they move there afterwards.
      reports=$(mktemp -d)
      # The runner makes the checkout as root, whoever the image's user is.
      own_git() { git -c safe.directory="$CI_PROJECT_DIR" -c gc.auto=0 "$@"; }
      # A merge request runs under the policy of its target branch. A fetch with a depth would cut the history.
      policy=$CI_COMMIT_SHA
      if [ -n "${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-}" ]; then
        own_git fetch --quiet --no-tags --refmap= origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
        policy=$(own_git rev-parse FETCH_HEAD)
      fi
      # A partial clone fetches the commit's files only when git needs them, as it does here.
      own_git diff --no-ext-diff --no-textconv --shortstat "$policy" -- >/dev/null
      code=0
      set -f
      # shellcheck disable=SC2086
      palisade run --config-ref "$policy" --evidence-file "$reports/evidence.json" \
        --audit-log "$reports/audit.jsonl" --junit "$reports/junit.xml" \
        $PALISADE_OPTIONS $PALISADE_COMMANDS || code=$?
      set +f
      rm -rf palisade-reports
      mkdir -p "palisade-reports/$CI_JOB_ID"
      cp -R "$reports/." "palisade-reports/$CI_JOB_ID"
      echo '*' >palisade-reports/.gitignore
      exit "$code"
  artifacts:
    when: always
    paths:
      - palisade-reports/
    reports:
      junit: palisade-reports/*/junit.xml
