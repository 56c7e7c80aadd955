# Reduces abidw's description of a library to what programs built against the baseline can see.
# usage: awk -f abi.awk BASELINE.xml LIBRARY.xml
#
# abidiff's own rule for appended fields also hides other changes to the same struct, so the fields
# are cut off here, and abidiff is given no rule at all.

function attribute(name,    rest) {
    if (!match($0, " " name "='"))
        return ""
    rest = substr($0, RSTART + RLENGTH)
    return substr(rest, 1, index(rest, "'") - 1)
}

function is_definition() {
    return $1 == "<class-decl" && $0 !~ /\/>$/
}

NR == FNR {
    if (is_definition() && attribute("name") ~ /^jitmem_.*_(options|stats)$/)
        first_size[attribute("name")] = attribute("size-in-bits")
    next
}

skip_until {
    if ($1 == skip_until)
        skip_until = ""
    next
}

# GDB's symbols have no type, so abidw cannot see them. The list of exports covers them instead.
$1 == "<elf-symbol" && attribute("name") ~ /^__jit_debug_/ {
    next
}

{ sub(/ elf-symbol-id='__jit_debug_[^']*'/, "") }

# A struct that no installed header defines is opaque.
is_definition() && attribute("filepath") !~ /(^|\/)include\/jitmem\/[^\/]*$/ {
    printf "<class-decl name='%s' is-struct='yes' is-declaration-only='yes' id='%s'/>\n",
        attribute("name"), attribute("id")
    skip_until = "</class-decl>"
    next
}

is_definition() {
    size = attribute("size-in-bits")
    if (attribute("name") in first_size && size + 0 > first_size[attribute("name")] + 0) {
        size = first_size[attribute("name")]
        sub(/size-in-bits='[0-9]*'/, "size-in-bits='" size "'")
    }
}

$1 == "<data-member" && attribute("layout-offset-in-bits") + 0 >= size + 0 {
    skip_until = "</data-member>"
    next
}

{ print }
