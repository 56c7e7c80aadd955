#!/bin/sh
# launch.sh TEST: runs a compiled test through $EMULATOR, and a script, which does so itself, as is.
if [ "$(dd if="$1" bs=2 count=1 2>/dev/null)" = '#!' ]; then
    exec "$@"
fi
# shellcheck disable=SC2086 # a command with options, or nothing
exec ${EMULATOR-} "$@"
