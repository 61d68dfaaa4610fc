name: phasewatch
description: Tell which phase of a GPU program a pull request slowed, how much, why, and how sure.
branding:
  icon: activity
  color: green

inputs:
  url:
    description: The phasewatch service. Without one, the base is measured too, and the job comments by itself.
  token:
    description: The project's upload token. Leave it out to upload by OIDC.
  github-token:
    description: For ancestry, and for the comment and the check where there is no service.
    default: ${{ github.token }}
  cases:
    description: Patterns of the cases to run, split at commas and line ends. By default, all.
  tags:
    description: Run only the cases with one of these tags.
  changed:
    description: In a pull request, run only the cases whose paths it changes.
    default: "false"
  runs:
    description: Runs of each case, in place of those in phasewatch.toml.
  interleave:
    description: Measure a pull request's base in this job, as without a service. Sharper, and slower.
    default: "false"
  lockstep:
    description: As `interleave`, and both sides take turns step by step, which cancels a noisy machine. By default, as in phasewatch.toml.
  budget:
    description: Where the base is measured too, how long to add runs while the verdict is in doubt.
    default: 10m
  bisect:
    description: In a scheduled or manually started job, also find the commits of the open steps on main. Needs the service.
    default: "false"
  bisect-budget:
    description: How long all those bisections may take.
    default: 1h
  testbed:
    description: A label for the machine.
  config:
    description: A file to use in place of the nearest phasewatch.toml.
  keep-traces:
    description: Keep the traces as an artifact, for the Nsight GUI.
    default: "false"
  fail-on:
    description: What fails this step. `failed` (a case), `regression` (that too) or `never`.
    default: failed
  quiet:
    description: Post no comment that has only good news.
    default: "false"
  job:
    description: This job's name among the commit's. By default, its id and matrix values.
  expect:
    description: The jobs that the check waits for. Their names, their number, or `close`.
  wait:
    description: How long the service waits for a silent job before it counts as failed.
    default: 6h
  close:
    description: Measure nothing, and end the wait. Give it the `result` of the jobs that measure.
  from-workflow:
    description: Measure nothing, and report what this workflow file has measured for a fork.
  working-directory:
    description: Where to look for phasewatch.toml.
    default: "."
  install:
    description: Install phasewatch in a virtual environment of its own. `false` takes it from PATH.
    default: "true"
  python:
    description: The Python, 3.11 or later, to install it with.
    default: python3

outputs:
  verdict:
    description: The verdict of this job's cases. Empty if there is none.
    value: ${{ steps.main.outputs.verdict }}
  report-url:
    description: The full report.
    value: ${{ steps.main.outputs.report-url }}
  result:
    description: The path of the result file.
    value: ${{ steps.main.outputs.result }}

runs:
  using: composite
  steps:
    # Not on PATH: the cases must find the project's own Python.
    - id: install
      if: inputs.install != 'false'
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/phasewatch"
        "$RUNNER_TEMP/phasewatch/bin/pip" install --quiet --no-compile "$GITHUB_ACTION_PATH"
        echo "program=$RUNNER_TEMP/phasewatch/bin/phasewatch" >> "$GITHUB_OUTPUT"

    # `exec` leaves no shell behind, whose environment nsys would copy into the traces.
    - id: main
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PHASEWATCH_PROGRAM: ${{ steps.install.outputs.program || 'phasewatch' }}
        PHASEWATCH_URL: ${{ inputs.url || env.PHASEWATCH_URL }}
        PHASEWATCH_TOKEN: ${{ inputs.token || env.PHASEWATCH_TOKEN }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        PHASEWATCH_INPUT_CASES: ${{ inputs.cases }}
        PHASEWATCH_INPUT_TAGS: ${{ inputs.tags }}
        PHASEWATCH_INPUT_CHANGED: ${{ inputs.changed }}
        PHASEWATCH_INPUT_RUNS: ${{ inputs.runs }}
        PHASEWATCH_INPUT_INTERLEAVE: ${{ inputs.interleave }}
        PHASEWATCH_INPUT_LOCKSTEP: ${{ inputs.lockstep }}
        PHASEWATCH_INPUT_BUDGET: ${{ inputs.budget }}
        PHASEWATCH_INPUT_BISECT: ${{ inputs.bisect }}
        PHASEWATCH_INPUT_BISECT_BUDGET: ${{ inputs.bisect-budget }}
        PHASEWATCH_INPUT_TESTBED: ${{ inputs.testbed }}
        PHASEWATCH_INPUT_CONFIG: ${{ inputs.config }}
        PHASEWATCH_INPUT_KEEP_TRACES: ${{ inputs.keep-traces }}
        PHASEWATCH_INPUT_FAIL_ON: ${{ inputs.fail-on }}
        PHASEWATCH_INPUT_QUIET: ${{ inputs.quiet }}
        PHASEWATCH_INPUT_JOB: ${{ inputs.job }}
        PHASEWATCH_INPUT_EXPECT: ${{ inputs.expect }}
        PHASEWATCH_INPUT_WAIT: ${{ inputs.wait }}
        PHASEWATCH_INPUT_CLOSE: ${{ inputs.close }}
        PHASEWATCH_INPUT_FROM_WORKFLOW: ${{ inputs.from-workflow }}
        PHASEWATCH_INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        PHASEWATCH_INPUT_MATRIX: ${{ toJSON(matrix) }}
        PHASEWATCH_INPUT_MATRIX_SIZE: ${{ strategy.job-total }}
      run: exec "$PHASEWATCH_PROGRAM" action

    # A fork's result, for the workflow that reports it.
    - if: always() && steps.main.outputs.artifact-name
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.main.outputs.artifact-name }}
        path: ${{ steps.main.outputs.artifact-path }}
        overwrite: true
        retention-days: 7

    - if: always() && steps.main.outputs.traces-name
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.main.outputs.traces-name }}
        path: ${{ steps.main.outputs.traces-path }}
        overwrite: true
        retention-days: 7
