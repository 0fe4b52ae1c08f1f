#!/usr/bin/env bash
# Fuzzes each named target, or all of them, for some seconds of CPU time. `make fuzz` builds first.
#   run.sh BUILD SECONDS [TARGET...]
set -u
cd "$(dirname "$0")/../.." || exit
build=$(realpath "$1")
export FUZZ_SECONDS=$2 FUZZ_TARGET='' FUZZ_FOLDER TMPDIR
export ASAN_OPTIONS=${ASAN_OPTIONS:-malloc_context_size=4:quarantine_size_mb=16} # for speed
shift 2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra known < <(TMPDIR=$scratch "$build/bin/fuzz")
(($#)) || set -- "${known[@]}"

status=0
for FUZZ_TARGET; do
    if [[ " ${known[*]} " != *" $FUZZ_TARGET "* ]]; then
        echo "There is no target '$FUZZ_TARGET'. Choose from: ${known[*]}" >&2
        exit 2
    fi
    FUZZ_FOLDER=$build/runs/$FUZZ_TARGET TMPDIR=$(mktemp -d -p "$scratch")
    log=$FUZZ_FOLDER/log
    mkdir -p "$FUZZ_FOLDER/corpus"
    TIMEFORMAT='%U + %S'
    # libFuzzer's own limits are of wall time, which a busy machine would exceed; driver.c has one of CPU time.
    cpu_s=$({ time "$build/bin/fuzz" -max_len=65536 -len_control=0 -malloc_limit_mb=256 -detect_leaks=0 \
        -entropic_scale_per_exec_time=1 -print_final_stats=1 -timeout=0 -report_slow_units=100000 \
        -artifact_prefix="$FUZZ_FOLDER/" "$FUZZ_FOLDER/corpus" >"$log" 2>&1; } 2>&1) || status=1
    echo "$FUZZ_TARGET: $(sed -n 's/^stat::number_of_executed_units: *//p' "$log") inputs in $cpu_s s of CPU"
    grep -aE '^(FOUND|SUMMARY|PANIC)|runtime error|Test unit written' "$log" && status=1
done
exit $status
