# Summarises one test file's TAP output, and appends its three counts to the file `totals`.

/^(not )?ok/ { last = $0 }
/^(not )?ok.*# SKIP/ {
    reason = $0
    sub(/.*# SKIP */, "", reason)
    sub(/^[^ ]*:[0-9]+: /, "", reason)
    if (stated != "") reason = stated
    stated = ""
    if (ENVIRON["ALLOWED_SKIPS"] != "" && reason !~ "^(" ENVIRON["ALLOWED_SKIPS"] ")$") {
        log_text = log_text "    not ok - this skip is not allowed (" reason "): " $0 "\n"
        failed++
        next
    }
    if (!skips[reason]++) reasons[++nreasons] = reason
    skipped++
    next
}
/^# reason: / { stated = substr($0, 11); next } # cmocka's skips carry none of their own
/^ok/ { passed++; if (verbose) log_text = log_text "    " $0 "\n"; next }
/^not ok/ { failed++ }
/^1\.\.[0-9]+$/ || /^# (not )?ok - / { next }
{ log_text = log_text "    " $0 "\n" }

END {
    if (status != 0 && seconds >= limit) {
        log_text = log_text "    timed out " (last == "" ? "in its first test" : "in the test after: " last) "\n"
        failed++
    } else if (status != 0 && !failed || passed + failed + skipped == 0 && ENVIRON["FILTER"] == "") {
        log_text = log_text "    " (status ? "exit status " status : "no tests ran") "\n"
        failed++
    }
    printf "%-4s  %-42s %4d passed%s%s  (%d s)\n", failed ? "FAIL" : "ok", file, passed,
        failed ? ", " failed " failed" : "", skipped ? ", " skipped " skipped" : "", seconds
    for (i = 1; i <= nreasons; i++) printf "        skipped %d: %s\n", skips[reasons[i]], reasons[i]
    if (failed || verbose) printf "%s", log_text
    print passed + 0, failed + 0, skipped + 0 >>totals
}
