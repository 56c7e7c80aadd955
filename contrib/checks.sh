# shellcheck shell=bash
# For checks that build Debian's sources and print TAP.
#
# JITMEM_CONTRIB_MIRROR  the Debian archive to get sources from, if not the one that apt uses
set -uo pipefail
export LC_ALL=C

cache=${XDG_CACHE_HOME:-$HOME/.cache}/jitmem-contrib
checks=0 failures=0

# bail REASON: on standard error, so that it is also seen from inside $(...).
bail() {
    echo "Bail out! $*" >&2
    exit 2
}

work=$(mktemp -d) || bail 'cannot make a scratch directory'
trap 'rm -rf "$work"' EXIT

# system_archive FIELD: what apt knows of the Debian archive that it uses.
system_archive() {
    apt-get indextargets --format "\$($1)" 'Label: Debian' | sed -n 1p
}

# With lists of its own, so that the system's apt needs no deb-src line.
download_source() (
    local mirror=${JITMEM_CONTRIB_MIRROR:-$(system_archive REPO_URI)} apt=$work/apt options
    # shellcheck source=/dev/null
    . /etc/os-release
    [[ $mirror ]] || bail 'apt knows no Debian archive; run apt-get update or set JITMEM_CONTRIB_MIRROR'
    mkdir -p "$apt"/{lists/partial,archives/partial,none,"$1"} "$cache" && cd "$apt/$1" || exit
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
        "$mirror $VERSION_CODENAME main" >"$apt/sources.list"
    options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$apt"
        -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" update && apt-get "${options[@]}" source --download-only "$1" &&
        dpkg-source --no-copy --extract ./*.dsc "$cache/$1.$$" && mv -T "$cache/$1.$$" "$cache/$1"
)

# fetch_source PACKAGE: prints where Debian's source is unpacked. It is kept: build somewhere else.
fetch_source() {
    [[ -d $cache/$1 ]] || download_source "$1" >"$work/download.log" 2>&1 || {
        cat "$work/download.log" >&2
        bail "cannot fetch the source of $1"
    }
    echo "$cache/$1"
}

# source_version DIRECTORY
source_version() {
    dpkg-parsechangelog -l "$1/debian/changelog" -S Version
}

# note TEXT...
note() {
    printf '%s\n' "$*" | sed 's/^/# /'
}

# prepare DESCRIPTION COMMAND...: a step without which nothing can be checked.
prepare() {
    "${@:2}" >"$work/prepare.log" 2>&1 && return
    tail -n 40 "$work/prepare.log" >&2
    bail "cannot $1"
}

# check DESCRIPTION COMMAND...: the command's output is shown only if it fails.
check() {
    checks=$((checks + 1))
    if ("${@:2}") >"$work/check.log" 2>&1; then
        echo "ok $checks - $1"
    else
        echo "not ok $checks - $1"
        tail -n 40 "$work/check.log" | sed 's/^/# /'
        failures=$((failures + 1))
    fi
}

# skip DESCRIPTION REASON
skip() {
    checks=$((checks + 1))
    echo "ok $checks - $1 # SKIP $2"
}

# fails COMMAND...
fails() {
    ! "$@"
}
