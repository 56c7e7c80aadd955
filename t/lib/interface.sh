# shellcheck shell=sh
# What the sources promise to users, for the tests of installation and packaging.

# readme_program: prints the README's first C program.
readme_program() {
    awk '/^```/ { inside = $0 == "```c" && !seen++; next } inside' "${srcdir:?}/README.md"
}

# versioned_symbols MAP...: prints NAME@NODE for each node of a version script, and each export.
versioned_symbols() {
    awk '$2 == "{" { node = $1; print node "@" node }
        /^ +[A-Za-z_][A-Za-z0-9_]*;/ { sub(/;.*/, ""); print $1 "@" node }' "$@" | sort
}

# exported_functions MAP...: prints the names that programs may call.
exported_functions() {
    versioned_symbols "$@" | sed -n 's/^\(jitmem_.*\)@JITMEM_\(LLVM_\)\{0,1\}[0-9].*/\1/p'
}
