# shellcheck shell=bash
# What the checks for other platforms share.
. tools/checks/common.sh

# An emulator is too slow for the long rounds.
unset SOLCO_TEST_LONG RUST_BACKTRACE
optimise=("${optimise[@]:0:2}" --config profile.dev.opt-level=1)
CROSS_FEATURES=${FEATURES%,solco/wgpu-31}

# Usage: use_targets TARGET...: makes cargo able to build for them.
use_targets() {
  local toolchain
  toolchain=$(tools/toolchain "$@")
  PATH=$toolchain/bin:$PATH
}

# Usage: cross TARGET COMMAND ARGUMENT...: runs cargo on the library, the command and their tests.
cross() {
  local features=$CROSS_FEATURES,solco-test-programs/unix
  [[ $1 != *windows* ]] || features=${CROSS_FEATURES/solco\/system,/}
  local plugins=(--package solco-test-plugins)
  [[ $1 != *musl ]] || plugins=()
  cargo "$2" --quiet --target "$1" "${optimise[@]}" \
    --no-default-features --features "$features" \
    --package={solco,solco-{cli,ecosystem,format,os,read,stacks,test-programs}} "${plugins[@]}" "${@:3}"
}

# Usage: test_programs TARGET: builds the tests, and prints the folder and the program of each.
test_programs() {
  cross "$1" test --tests --no-run --message-format json-render-diagnostics |
    jq -r 'select(.profile.test and .executable) | (.manifest_path | rtrimstr("/Cargo.toml")) + " " + .executable'
}
