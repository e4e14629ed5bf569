#!/bin/bash
# run-tests.sh [--skip SOURCE]... SUITE...: runs cmocka programs and pytest folders, each within
# TEST_LIMIT_S, and ends with the line "N passed, N failed". The tests in each SOURCE are counted as
# skipped.
set -uo pipefail

passed=0 failed=0 skipped=0 failures=()
log=$(mktemp)
trap 'rm -f "$log"' EXIT

# tally SUITE STATUS PASSED FAILED SKIPPED, for a suite of any kind. One that fails or runs nothing
# without blaming a test, as on a leak, counts as one failure.
tally() {
    local blamed=$4
    ((blamed == 0 && ($2 != 0 || $3 + $5 == 0))) && blamed=1
    ((passed += $3, failed += blamed, skipped += $5))
    if (($2 == 124)); then
        failures+=("$1 (out of time)")
    elif ((blamed)); then
        failures+=("$1 (exit status $2)")
    fi
}

# A test that starts and never ends has failed.
run_cmocka() {
    local status started ok skips
    echo "== $1"
    CMOCKA_MESSAGE_OUTPUT=stdout timeout --foreground --kill-after=10 "${TEST_LIMIT_S:-600}" "$1" \
        </dev/null >"$log" 2>&1
    status=$?
    cat "$log"
    started=$(grep -acF '[ RUN      ] ' "$log")
    ok=$(grep -acF '[       OK ] ' "$log")
    # The summary lists the skipped again.
    skips=$(awk '/\[ RUN / { on = 1 } /\[====/ { on = 0 } on && /\[  SKIPPED / { n++ }
                 END { print n + 0 }' "$log")
    tally "$1" "$status" "$ok" $((started - ok - skips)) "$skips"
}

# A test whose teardown fails is listed as passed, and again as an error.
run_pytest() {
    local status
    echo "== $1"
    timeout --foreground --kill-after=10 "${TEST_LIMIT_S:-600}" "$FETCHED/venv/bin/pytest" \
        -p no:cacheprovider --color=no -v -rfEs "$1" </dev/null >"$log" 2>&1
    status=$?
    cat "$log"
    ((status == 5)) && [[ ${PYTEST_ADDOPTS-} == *-k* ]] && return # none of this suite was chosen
    tally "$1" "$status" "$(grep -acE '::.* PASSED ' "$log")" \
        "$(grep -acE '::.* (FAILED|ERROR) ' "$log")" "$(grep -acE '::.* SKIPPED ' "$log")"
}

needing_gpu=0
while [[ ${1-} == --skip ]]; do
    ((needing_gpu += $(grep -c cmocka_unit_test "$2")))
    shift 2
done
for suite; do
    if [[ -d $suite ]]; then run_pytest "$suite"; else run_cmocka "$suite"; fi
done

echo
((${#failures[@]} == 0)) || printf 'FAILED: %s\n' "${failures[@]}"
echo "$((skipped + needing_gpu)) skipped, $needing_gpu of them for want of a GPU"
echo "$passed passed, $failed failed"
((failed == 0 && passed > 0))
