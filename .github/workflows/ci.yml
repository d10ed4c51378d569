# docs/remote.md lists the variables and secrets. This has been linted, and never run on GitHub.
name: CI

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  VERLFORGE_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ${{ vars.RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Set up, to read the cache
        if: github.event_name != 'push'
        run: .github/set-up ci_read_only
        env:
          CACHE: ${{ vars.REMOTE_CACHE }}
          HEADERS: ${{ secrets.REMOTE_HEADERS_READ }}
      - name: Set up, to fill the cache
        if: github.event_name == 'push'
        run: .github/set-up ci
        env:
          CACHE: ${{ vars.REMOTE_CACHE }}
          HEADERS: ${{ secrets.REMOTE_HEADERS_WRITE }}
      - name: Test
        run: .ci/run
      - name: Audit
        run: tools/bazel test --test_output=all //images:cpu.audit //images:rocm_gfx942.audit
      - name: Slow tests
        if: github.event_name != 'pull_request'
        run: tools/bazel test //tests:slow

  push:
    if: github.event_name == 'push'
    needs: test
    runs-on: ${{ vars.RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 120
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        image: [cpu, rocm_gfx942]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .github/set-up ci_read_only
        env:
          CACHE: ${{ vars.REMOTE_CACHE }}
          HEADERS: ${{ secrets.REMOTE_HEADERS_READ }}
      - name: Log in
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
      - name: Push and sign
        run: .github/push "$IMAGE" "ghcr.io/$GITHUB_REPOSITORY/$IMAGE" "$GITHUB_SHA" latest
        env:
          IMAGE: ${{ matrix.image }}
          COSIGN_KEY: ${{ secrets.COSIGN_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}

  update:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ${{ vars.RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .github/set-up ci_read_only
      - run: .github/update-locks all lock-summary.md
      - uses: actions/upload-artifact@v4
        with:
          name: locks
          path: |
            lock-summary.md
            images/**/lock.json
            ci/**/*lock.json

  # Locking may run a package's setup.py, so the job that can write is another one.
  propose:
    needs: update
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: locks
          path: ${{ runner.temp }}/locks
      - run: .github/propose "$RUNNER_TEMP/locks" lock-summary.md
        env:
          GH_TOKEN: ${{ secrets.PROPOSAL_TOKEN || github.token }}

  # With a warm cache nothing is fetched, so nothing else would notice a withdrawn file.
  fetch:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ${{ vars.RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Fetch every locked file into an empty folder
        run: |
          export VERLFORGE_CACHE="$RUNNER_TEMP/cache" HF_HOME="$RUNNER_TEMP/hub"
          tools/bazel run --disk_cache= //tools:mirror -- "$RUNNER_TEMP/mirror" all
