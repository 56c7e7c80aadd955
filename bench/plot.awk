# Passes the benchmarks' table through, and draws its main rows for the first backend in the SVG file
# that the variable "picture" names.

# is_inverse: the row gives our time over the peer's.
function choose(work, label, is_inverse) {
    labels[work] = label
    inverse[work] = is_inverse
    order[++count] = work
}

# The scale is logarithmic.
function place(ratio) {
    return EVEN + DOUBLING * log(ratio) / log(2)
}

function text(x, y, anchor, words) {
    printf "<text x=\"%d\" y=\"%d\" text-anchor=\"%s\">%s</text>\n", x, y, anchor, words >picture
}

function draw_scale(bottom,    ratio) {
    for (ratio = 0.5; ratio <= 32; ratio *= 2) {
        printf "<path d=\"M%d %dV%d\" stroke=\"%s\"/>\n", place(ratio), TOP, bottom,
            (ratio == 1 ? "#333" : "#ddd") >picture
        text(place(ratio), bottom + 16, "middle", ratio)
    }
}

function draw_bar(y, label, ratio,    end) {
    end = place(ratio)
    text(EVEN - DOUBLING - 10, y + 16, "end", label)
    printf "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"16\" fill=\"%s\"/>\n", (ratio < 1 ? end : EVEN),
        y + 4, (ratio < 1 ? EVEN - end : end - EVEN), (ratio < 1 ? "#d55e00" : "#0072b2") >picture
    text((ratio < 1 ? EVEN : end) + 6, y + 16, "start", sprintf("%.2g", ratio))
}

BEGIN {
    FS = " *[|] *"
    EVEN = 440; DOUBLING = 60; TOP = 36; ROW = 24
    choose("A mapper for one block: time over XLA's", "One block on a new mapper, against XLA", 1)
    choose("Block cycle, 4 KiB: times faster than XLA", "One block on a warm mapper, against XLA")
    choose("A new pool and 1,000 functions", "Add 1,000 functions, against dual asmjit")
    choose("A new pool and 100,000 functions", "Add 100,000, against dual asmjit")
    choose("A new pool and 100,000 functions against RWX", "Add 100,000, against asmjit's writable code")
    choose("Release, add and call, 1,000 live", "Replace one of 1,000, against dual asmjit")
    choose("Release, add and call, 100,000 live", "Replace one of 100,000, against dual asmjit")
    choose("Two threads, 100,000 live", "The same on two threads")
    choose("Tiny object against dlopen, own mapper", "Load a tiny object, against dlopen")
    choose("Tiny object, load, call and free: times faster than dlopen", "The same on a warm mapper")
    choose("Load SQLite against libtcc, own mapper", "Load SQLite, against libtcc")
    choose("Load SQLite and call: times faster than libtcc", "The same on a warm mapper")
    choose("Load SQLite and call: times faster than LLVM's faster linker", "The same against LLVM")
}

{
    print
    fflush()
    if ($2 in labels && $4 + 0 > 0) {
        figures[$2] = inverse[$2] ? 1 / $4 : $4 + 0
        found++
    }
}

END {
    bottom = TOP + ROW * found
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"820\" height=\"%d\" %s>\n", bottom + 28,
        "font-family=\"sans-serif\" font-size=\"13\"" >picture
    print "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>" >picture
    text(410, 22, "middle", "How many times as fast jitmem is as the peer")
    draw_scale(bottom)
    for (row = 1; row <= count; row++)
        if (order[row] in figures)
            draw_bar(TOP + ROW * drawn++, labels[order[row]], figures[order[row]])
    print "</svg>" >picture
}
