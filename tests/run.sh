#!/usr/bin/env bash
# Runs the named test files, or all of them, each in a process of its own. `make test` builds first.
#   tests/c/*_test.c         cmocka
#   tests/spec/*/*_spec.lua  busted, inside the whistler binary
#   tests/oracle/test_*.py   pytest, against other people's readers and FFTs
# BUILD is the build folder, FILTER a pattern that a spec's name must match, VERBOSE=1 lists every
# test, JOBS is how many files run at once, and WRAP is a command to run each process under, such as
# valgrind or compute-sanitizer. If ALLOWED_SKIPS is set, a skip fails unless that regular expression
# matches its whole reason.
set -u
shopt -s nullglob
cd "$(dirname "$0")/.." || exit

build=$(realpath "${BUILD:-build}")
export WHISTLER=$build/bin/whistler WHISTLER_SIMULATE=$build/tools/simulate

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export build scratch WHISTLER_CACHE=$scratch/cache
# On a busy machine, threads that spin while they wait make small searches many times slower.
export OMP_WAIT_POLICY=${OMP_WAIT_POLICY:-passive}
# Tests ask for too much memory, and crash workers, on purpose.
export ASAN_OPTIONS=allocator_may_return_null=1:handle_segv=0:malloc_context_size=2:${ASAN_OPTIONS:-}
# Before LLVM 17, the leak check crashes if a plugin's thread-local block happens to start 16 bytes into a page.
ASAN_OPTIONS=intercept_tls_get_addr=0:$ASAN_OPTIONS
export LSAN_OPTIONS=suppressions=$PWD/tests/support/leaks.txt:print_suppressions=0

run_oracle() {
    if "${PYTHON:-python3}" -c 'import pytest' 2>/dev/null; then
        PYTHONPATH=tests/support${PYTHONPATH:+:$PYTHONPATH} "${limit[@]}" "${PYTHON:-python3}" -m pytest \
            -p no:terminal -p no:cacheprovider -p whistler_pytest "$1"
        local status=$?
        return $((status == 5 ? 0 : status)) # 5: the whole module was skipped
    fi
    echo "ok - # SKIP pytest is not installed"
}

# Prints one file's results in the Test Anything Protocol.
run_file() {
    case $1 in
    *_test.c) CMOCKA_MESSAGE_OUTPUT=TAP "${limit[@]}" "${wrap[@]}" "$build/tests/$(basename "$1" .c)" ;;
    */slurm_spec.lua) SPEC=$1 "${limit[@]}" tests/support/with_slurm.sh "$WHISTLER" tests/support/run_spec.lua ;;
    *_spec.lua) SPEC=$1 "${limit[@]}" "${wrap[@]}" "$WHISTLER" --no-record tests/support/run_spec.lua ;;
    *.py) run_oracle "$1" ;;
    *) echo "not ok - $1 is not a test file" ;;
    esac
}

# Kills what a file's tests left running, and prints those commands.
end_leftovers() {
    local pids
    mapfile -t pids < <(grep -lsxzF "WHISTLER_TEST_RUN=$TMPDIR" /proc/[0-9]*/environ | cut -d / -f 3)
    ((${#pids[@]})) || return 0
    ps -ww -o stat=,time=,args= "${pids[@]}" | sed 's/^/# still running: /'
    kill -KILL "${pids[@]}" 2>/dev/null
}

report_file() {
    # whistler acts on SIGTERM only between steps, so one that is stuck needs SIGKILL.
    local start=$SECONDS wrap limit=(timeout --foreground --kill-after=5 "${TIMEOUT_S:-600}")
    read -ra wrap <<<"${WRAP:-}"
    TMPDIR=$(mktemp -d -p "$scratch")
    export TMPDIR
    # Reports go to files, because a test may expect a program to fail and never read why it did.
    local -x ASAN_OPTIONS=$ASAN_OPTIONS:log_path=$TMPDIR.sanitizer
    WHISTLER_TEST_RUN=$TMPDIR run_file "$1" >"$TMPDIR.tap" 2>&1 </dev/null
    local status=$?
    end_leftovers >>"$TMPDIR.tap"
    grep -lE 'ERROR|(runtime|fatal) error' -s "$TMPDIR".sanitizer.* | head -2 | while read -r report; do
        echo "not ok - a sanitizer's report"
        head -40 "$report"
    done >>"$TMPDIR.tap"
    awk -v status=$status -v seconds=$((SECONDS - start)) -v file="$1" -v verbose="${VERBOSE:-}" \
        -v limit="${TIMEOUT_S:-600}" -v totals="$scratch/totals" -f tests/support/report.awk "$TMPDIR.tap" >"$TMPDIR.report"
    flock "$scratch" cat "$TMPDIR.report"
    grep -q '^FAIL' "$TMPDIR.report" && mv "$TMPDIR.report" "$TMPDIR.failed"
    rm -rf "$TMPDIR"
}
export -f run_oracle run_file end_leftovers report_file

(($#)) || set -- tests/spec/{,*/}*_spec.lua tests/oracle/test_*.py tests/c/*_test.c
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\0' "$@" | xargs -0 -n 1 -P "${JOBS:-$(($(nproc) < 8 ? $(nproc) : 8))}" bash -c 'report_file "$1"' _ || exit
# Failures are repeated, because the end of a long log is the part that gets read.
failures=("$scratch"/*.failed)
if ((${#failures[@]} && $# > 1)); then
    echo "Failures:"
    cat "${failures[@]}"
fi
awk '{ passed += $1; failed += $2; skipped += $3 }
     END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' "$scratch/totals"
