name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: 0

jobs:
  # In Debian, because tools/perfetto/setup takes Perfetto's daemon from Debian's archive.
  linux:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: tools/test

  # Perfetto's tools are set up on Linux only, so these record a trace for the next job to check.
  desktop:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --lib --features attributes,compress,tracing
      - run: cargo test --doc --features attributes,compress,tracing
      - run: cargo install --debug --locked --path tools/cli
      - run: cargo run --manifest-path testing/ecosystem/newcomer/Cargo.toml -- recorded
      - run: solco merge --output ${{ matrix.os }}.perfetto-trace recorded
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: ${{ matrix.os }}.perfetto-trace
          if-no-files-found: error

  desktop-traces:
    needs: desktop
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: tools/perfetto/setup tp
      - run: testing/ecosystem/newcomer/verify macos-latest.perfetto-trace
      - run: testing/ecosystem/newcomer/verify windows-latest.perfetto-trace
