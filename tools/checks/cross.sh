# shellcheck shell=bash
# What the checks for other platforms share.
. tools/checks/common.sh

# An emulator is too slow for the long rounds.
unset SOLCO_TEST_LONG
CROSS_FEATURES=${FEATURES%,solco/wgpu-31}

# Usage: use_targets TARGET...: makes cargo able to build for them.
use_targets() {
  local toolchain
  toolchain=$(tools/toolchain "$@")
  PATH=$toolchain/bin:$PATH
}

# Usage: cross TARGET COMMAND ARGUMENT...: runs cargo on the library, the command and their tests.
cross() {
  cargo "$2" --quiet --target "$1" --config profile.dev.opt-level=1 "${optimise[@]:0:2}" --features "$CROSS_FEATURES" \
    --package={solco,solco-{cli,ecosystem,format,os,read,stacks,test-plugins,test-programs}} "${@:3}"
}

# Usage: test_programs TARGET ARGUMENT...: builds the tests and what they run, and prints each test program.
test_programs() {
  cross "$1" build --lib --bins --examples
  cross "$1" test --no-run --message-format json-render-diagnostics "${@:2}" |
    jq -r 'select(.profile.test and .executable) | .executable'
}
