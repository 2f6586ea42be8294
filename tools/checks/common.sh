# shellcheck shell=bash
# What the checks share, above all their builds.
#
# Cargo builds a crate again whenever its features, or those of anything below it, differ. So the
# checks keep to two sets of features, each in a target folder of its own:
# - `workspace` and `root` build the dependencies of the tests once, with every feature that any
#   test needs.
# - After `as_a_user`, cargo gives solco's dependencies only the features that a user's build has.
set -euo pipefail

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR

# The other version of wgpu is left to --long.
FEATURES=solco/attributes,solco/compress,solco/heap,solco/locks,solco/log,solco/opentelemetry,solco/read,solco/stacks,solco/stream,solco/system,solco/tokio,solco/tower,solco/tracing,solco/wgpu-31
# These change nothing in solco itself. testing/features explains the last.
SHARING=solco/generate,solco-test-features/wgpu-31,solco-test-features/unify

is_long() { [ -n "${SOLCO_TEST_LONG-}" ]; }
die() { echo "$0: $*" >&2; exit 1; }

# Only the program that the tests sample needs debug info.
export CARGO_PROFILE_DEV_DEBUG=0
optimise=(--config 'profile.dev.package.solco-cli.debug="line-tables-only"')
# The long rounds spend their time in solco's own code, where a little optimisation pays.
# Assertions stay on, and the dependencies stay as the quick checks have them.
if is_long; then
  optimise+=(--config profile.dev.opt-level=1 --config 'profile.dev.package."*".opt-level=0')
fi

# Usage: workspace COMMAND ARGUMENT...: runs cargo on the workspace. Choose targets, not packages.
# It leaves out solco-macros, whose tests would build solco and wgpu again, for the compiler's use.
workspace() {
  cargo "$1" "${optimise[@]}" --quiet --workspace --exclude solco-macros --exclude solco-test-library \
    --features "$FEATURES,$SHARING" "${@:2}"
}

# Usage: root COMMAND ARGUMENT...: runs cargo on solco alone, with the features that are given.
root() { cargo "$1" "${optimise[@]}" --quiet --package solco --features "$SHARING" "${@:2}"; }

as_a_user() { CARGO_TARGET_DIR+=/user; }

# Usage: about PACKAGE FILTER: what the jq FILTER makes of the package's metadata.
about() {
  cargo metadata --no-deps --format-version 1 | jq -r ".packages[] | select(.name == \"$1\") | $2"
}

# Usage: not_run FILTER WHY: leaves out the tests that this machine cannot run. tools/test repeats it at its end.
skipped=()
not_run() {
  skipped+=(--skip "$1")
  echo "NOT RUN: the tests named *$1*, because $2" | tee -a "${SOLCO_TEST_NOT_RUN:-/dev/null}"
}

not_run_without_perf() {
  tools/install python3 'test -x /usr/bin/python3'
  # The smallest attributes: a software clock, without the kernel.
  /usr/bin/python3 -c 'import ctypes, platform, sys
attributes = (ctypes.c_uint64 * 8)(1 | 64 << 32, 1, 0, 0, 0, 1 << 5 | 1 << 6)
sys.exit(ctypes.CDLL(None).syscall(241 if platform.machine() == "aarch64" else 298, attributes, 0, -1, -1, 0) < 0)' ||
    not_run ::by_perf "this machine denies perf_event_open"
}

# Usage: run_tests CHECK [ARGUMENT...]: runs a check's integration tests, the ignored ones too.
# A test that no other check claims is core's, so a new one cannot be forgotten. A module named
# `only_with_long` is left to --long.
run_tests() {
  local tests
  tests=$(cargo metadata --no-deps --format-version 1 | jq -r --arg check "$1" '
    .packages[] | (.name | ltrimstr("solco-") | ltrimstr("test-")) as $package
    | .targets[] | select(.kind == ["test"])
    | (first(($package, .name) | select(IN("c", "cli", "ecosystem", "gpu", "library", "system", "web"))) // "core") as $owner
    | select($owner == $check and .name != "bevy") | "--test=" + .name')
  [ -n "$tests" ] || die "$1 has no tests"
  is_long || skipped+=(--skip only_with_long::)
  # shellcheck disable=SC2086
  workspace test --no-fail-fast $tests "${@:2}" -- --include-ignored "${skipped[@]}"
}

# Usage: meanwhile COMMAND...: starts a download, which `await` waits for.
pending=()
meanwhile() { "$@" >/dev/null & pending+=($!); }
await() {
  local job
  for job in "${pending[@]}"; do wait "$job"; done
  pending=()
}

# Mesa's software GPU. Without the variable, Mesa prints an error for each instance.
export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}
install_lavapipe() {
  tools/install mesa-vulkan-drivers 'ls /usr/share/vulkan/icd.d/lvp_icd*.json' \
    libvulkan1 '/sbin/ldconfig -p | grep libvulkan.so.1'
}
