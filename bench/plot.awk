# Passes the benchmarks' table through, and then draws its main rows for the first backend.

function choose(work, label) {
    labels[work] = label
    order[++count] = work
}

# The scale is logarithmic, with five marks for each doubling.
function bar(ratio,    marks, text) {
    for (marks = int(5 * log(ratio < 1 ? 1 / ratio : ratio) / log(2) + 0.5); marks > 0; marks--)
        text = text (ratio < 1 ? "-" : "#")
    return text
}

BEGIN {
    FS = " *[|] *"
    choose("Block cycle, 4 KiB: times faster than XLA", "4 KiB block on a warm mapper, against XLA")
    choose("Block cycle, no reuse, 4 KiB", "  the same without the cache")
    choose("A new pool and 1,000 functions", "Add 1,000 functions, against dual asmjit")
    choose("A new pool and 100,000 functions", "  100,000")
    choose("A new pool and 100,000 functions against RWX", "  the same against writable code")
    choose("Release, add and call, 1,000 live", "Replace one of 1,000, against dual asmjit")
    choose("Release, add and call, 100,000 live", "  one of 100,000")
    choose("Two threads, 100,000 live", "  the same on two threads")
    choose("Tiny object, load, call and free: times faster than dlopen", "Load a tiny object, against dlopen")
    choose("Load SQLite and call: times faster than LLVM's faster linker", "Load SQLite, against LLVM")
    choose("Load SQLite and call: times faster than libtcc", "  against libtcc")
}

{
    print
    fflush()
    if ($2 in labels && $4 + 0 > 0)
        figures[$2] = $4
}

END {
    for (row = 1; row <= count; row++)
        if (order[row] in figures) {
            if (!drawn++)
                print "\nTimes as fast as the peer, with five marks for each doubling\n"
            printf "%-42s %5s %s\n", labels[order[row]], figures[order[row]], bar(figures[order[row]])
        }
}
