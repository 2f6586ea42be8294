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
  local features=$CROSS_FEATURES,solco-test-programs/unix
  [[ $1 != *windows* ]] || features=${CROSS_FEATURES/solco\/system,/}
  cargo "$2" --quiet --target "$1" "${optimise[@]:0:2}" --config profile.dev.opt-level=1 \
    --no-default-features --features "$features" \
    --package={solco,solco-{cli,ecosystem,format,os,read,stacks,test-plugins,test-programs}} "${@:3}"
}
