#!/bin/sh
# join.sh OUTPUT DRIVER.c ARCHIVE: makes one object of a driver and every member of a library.
# Local symbols get their member's name, because RuntimeDyld confuses those that share a name.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

${CC:-cc} -O2 -fPIC -c -o "$scratch/driver.o" "$2"
(
    cd "$scratch"
    ar x "$3"
    for member in *.o; do
        nm --quiet "$member" |
            awk -v member="$member" '$2 ~ /^[bdrt]$/ { print $3, $3 "." member }' >names
        [ ! -s names ] || objcopy --redefine-syms=names "$member"
    done
)
ld -r -o "$1" "$scratch"/*.o
