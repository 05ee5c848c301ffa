# shellcheck shell=bash
# Sourced by ./dev: the sanitizers and the fuzzers. Each check has a build folder of its own, build-CHECK.

# The C++ test programs and the system tests that have threads of their own to race.
threaded_suites=(executors node client transport journal)
threaded_system_tests=(test_commands.py test_faults.py test_limits.py test_tasks.py test_tree.py)
# Under TSan a process has one more thread, and the cause of a failed start does not reach its parent.
changed_by_tsan=Worker.EveryThreadHasTheExecutorsCpuAndClass:WorkerLife.OneThatCannotStartFailsTheJob
changed_by_tsan+=:Plugin.FaultsAreNamedAndAddNothing
fuzz_targets=(units files wire)

# configure_for CHECK MODELS
configure_for() {
  build=$root/build-$1
  toolchain_flags+=("${clang_flags[@]}" -DCMAKE_BUILD_TYPE=Check "-DCANOPY_CHECK=$1" "-DCANOPY_MODELS=$2")
  configure
  grep -qx "CANOPY_MODELS:BOOL=$2" "$build/CMakeCache.txt" || cmake "-DCANOPY_MODELS=$2" "$build"
}

use_sanitizers() {
  local common=halt_on_error=1:allow_addr2line=1:log_path=$1
  # The tests' plug-ins crash on purpose, and the node is to see the signal.
  common+=:handle_segv=0:handle_abort=0
  export ASAN_OPTIONS=$common:detect_stack_use_after_return=1 UBSAN_OPTIONS=$common:print_stacktrace=1
  export LSAN_OPTIONS=suppressions=$root/cmake/leak-suppressions.txt:print_suppressions=0
  export TSAN_OPTIONS=$common:suppressions=$root/cmake/thread-suppressions.txt
}

sanitize() {
  local check=${1:-} models=OFF status=0 suites=.
  # No interpreter at hand can load a sanitized extension.
  local system_tests=(tests/system '--ignore-glob=*/test_python_*')
  [ "${2:-}" != --models ] || models=ON
  case $check:$#:$models in
    address:1:OFF | address:2:ON)
      configure_for address $models
      compile programs test_programs
      ;;
    thread:1:OFF)
      configure_for thread OFF
      compile canopy canopy_outliers "${threaded_suites[@]/%/_test}"
      suites=$(IFS='|' && echo "^(${threaded_suites[*]})$")
      export GTEST_FILTER=-$changed_by_tsan
      system_tests=("${threaded_system_tests[@]/#/tests/system/}")
      ;;
    *) usage >&2; exit 2 ;;
  esac
  # Reports go to files, so that one from a node or a worker fails the check even if no test notices.
  local reports=$build/reports
  rm -rf "$reports" && mkdir "$reports"
  use_sanitizers "$reports/process"
  export CANOPY_BUILD=$build CANOPY_SANITIZER=$check
  ctest --test-dir "$build" --output-on-failure --tests-regex "$suites" || status=1
  (cd "$root" && python -m pytest "${system_tests[@]}") || status=1
  if [ -n "$(ls "$reports")" ]; then
    tail -v -n +1 "$reports"/*
    status=1
  fi
  return $status
}

fuzz() {
  local names=("${fuzz_targets[@]}") seconds=600 argument name
  for argument; do
    if [[ $argument =~ ^[1-9][0-9]*$ ]]; then
      seconds=$argument
    elif [[ " ${fuzz_targets[*]} " == *" $argument "* ]]; then
      names=("$argument")
    else
      echo "no fuzzer is named '$argument'; there are: ${fuzz_targets[*]}" >&2
      exit 2
    fi
  done
  configure_for fuzz OFF
  compile "${names[@]/#/fuzz_}"
  use_sanitizers stderr
  for name in "${names[@]}"; do
    export CANOPY_FUZZ_CORPUS=$build/corpus/$name
    mkdir -p "$CANOPY_FUZZ_CORPUS"
    time "$build/tests/fuzz/fuzz_$name" "$CANOPY_FUZZ_CORPUS" -max_total_time="$seconds" -timeout=120 \
      -artifact_prefix="$build/$name-" -print_funcs=0 -print_final_stats=1
  done
}
