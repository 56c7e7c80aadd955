# shellcheck shell=bash
# What the ports' checks share. They print TAP, and test the jitmem that pkg-config finds.
#
# JITMEM_CONTRIB_ROUNDS  how often a benchmark runs each side
# shellcheck source=checks.sh
. "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

pkg-config --exists jitmem || bail 'pkg-config finds no jitmem; install it or set PKG_CONFIG_PATH'
# shellcheck disable=SC2034 # for the scripts that source this one
jitmem_cflags=$(pkg-config --cflags jitmem) \
    jitmem_libs="$(pkg-config --libs jitmem) -Wl,-rpath,$(pkg-config --variable=libdir jitmem)"

# under_mdwe COMMAND...: no page of it, or of a program that it starts, may become executable.
under_mdwe() {
    "$work/mdwe" "$@"
}

# check_under_mdwe DESCRIPTION COMMAND...: check, skipped before Linux 6.3. COMMAND is as for check,
# and calls under_mdwe itself.
check_under_mdwe() {
    if under_mdwe true 2>/dev/null; then
        check "$@"
    else
        skip "$1" 'the kernel has no PR_SET_MDWE'
    fi
}

# perf_rows COMMAND...: "percent;dso;symbol" for each row of a plain perf report, largest first.
perf_rows() {
    perf record -q --no-bpf-event --no-buildid-cache -e cpu-clock:u -o "$work/perf.data" -- "$@" \
        >/dev/null || return
    perf report -q --stdio -t ';' -F overhead,dso,sym -i "$work/perf.data" |
        sed -E -e 's/^ +| +$//g' -e 's/%? *; */;/g' -e 's/;\[.\] /;/' -e '/^$/d'
}

# perf_shows PATTERN COMMAND...: whether a row of perf_rows matches the extended expression.
perf_shows() {
    perf_rows "${@:2}" >"$work/perf.rows" || return
    head "$work/perf.rows"
    grep -Eq -- "$1" "$work/perf.rows"
}

# record_shows PATTERN COMMAND...: whether jitmem record gives a function that matches its samples.
record_shows() {
    "$(pkg-config --variable=exec_prefix jitmem)/bin/jitmem" record -q --no-buildid-cache \
        -e cpu-clock:u -o "$work/record.data" -- "${@:2}" >/dev/null || return
    perf report -q --stdio -F sym -i "$work/record.data" >"$work/perf.rows" || return
    grep -E -- "$1" "$work/perf.rows"
}

# check_if_perf_works DESCRIPTION COMMAND...
check_if_perf_works() {
    if perf_rows true &>/dev/null || [[ -s $work/perf.data ]]; then
        check "$@"
    else
        skip "$1" 'perf is missing, or may not record'
    fi
}

# check_with_perf DESCRIPTION PATTERN COMMAND...
check_with_perf() {
    check_if_perf_works "$1" perf_shows "${@:2}"
}

# check_with_record DESCRIPTION PATTERN COMMAND...
check_with_record() {
    check_if_perf_works "$1" record_shows "${@:2}"
}

# cpu_seconds COMMAND...: user and system time together.
cpu_seconds() {
    local TIMEFORMAT='%3U %3S' spent
    spent=$({ time "$@" >/dev/null 2>&3; } 3>&2 2>&1) || return
    awk '{ print $1 + $2 }' <<<"$spent"
}

# cpu_ratio OURS... -- STOCK...: the first command's CPU time over the second's. The two take turns
# and the median round counts, so that other load on the machine falls on both alike.
cpu_ratio() {
    local first=() round a b
    while [[ $1 != -- ]]; do
        first+=("$1")
        shift
    done
    shift
    for ((round = 0; round < ${JITMEM_CONTRIB_ROUNDS:-9}; round++)); do
        if ((round % 2)); then
            b=$(cpu_seconds "$@") && a=$(cpu_seconds "${first[@]}") || return
        else
            a=$(cpu_seconds "${first[@]}") && b=$(cpu_seconds "$@") || return
        fi
        echo "$a $b"
    done >"$work/rounds"
    awk '{ printf "%.3f\n", $1 / $2 }' "$work/rounds" | sort -g |
        awk '{ ratio[NR] = $1 } END { print ratio[int((NR + 1) / 2)] }'
}

# at_most NUMBER LIMIT: false too if a measurement failed, and left no number.
at_most() {
    [[ $1 =~ ^[0-9.]+$ && $2 =~ ^[0-9.]+$ ]] && awk "BEGIN { exit !($1 <= $2) }"
}

# compare_time DESCRIPTION OURS... -- STOCK...
compare_time() {
    local ratio
    ratio=$(cpu_ratio "${@:2}")
    note "$1: $ratio of stock's CPU time"
    check "$1 is at most 5% slower than stock" at_most "$ratio" 1.05
}

# The last command of a check, and so its status.
finish() {
    echo "1..$checks"
    ((failures == 0))
}

prepare 'build the launcher' "${CC:-cc}" -O2 -o "$work/mdwe" "$(dirname "${BASH_SOURCE[0]}")/mdwe.c"
