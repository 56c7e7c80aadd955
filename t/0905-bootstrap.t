#!/bin/sh
# What bootstrap does about missing tools. PATH holds only mocks, so nothing is installed.
# shellcheck source=lib/tap.sh
. "$(dirname "$0")/lib/tap.sh"

bin=$scratch/bin
tree=$scratch/tree
calls=$scratch/calls

# mock NAME [BODY]
mock() {
    printf '#!/bin/sh\n%s\n' "${2-}" >"$bin/$1"
    chmod +x "$bin/$1"
}

# machine UID [MANAGER]: a compiler, make, and a package manager that delivers the autotools.
machine() {
    rm -rf "$bin" "$tree"
    mkdir "$bin" "$tree"
    : >"$calls"
    cp "$srcdir/bootstrap" "$tree"
    for tool in cp dirname cat; do
        ln -s "$(command -v $tool)" "$bin/$tool"
    done
    mock id "echo $1"
    mock cc
    mock make "echo make \"\$*\" >>'$calls'"
    mock tool
    [ $# -eq 1 ] || mock "$2" "echo $2 \"\$*\" >>'$calls'
        for name in autoreconf automake libtoolize; do cp '$bin/tool' '$bin/'\$name; done"
}

bootstrap() {
    run env -i PATH="$bin" "$tree/bootstrap" "$@"
}

tools='autoconf automake libtool'
plan 22

for command in 'apt-get install -y' 'dnf install -y' 'apk add' 'pacman -S --needed --noconfirm' \
    'zypper install -y' 'brew install' 'pkg install -y'; do
    machine 0 "${command%% *}"
    bootstrap
    is "$status $(tail -n 1 "$calls")" "0 $command $tools" "root installs with ${command%% *}"
done

: >"$calls"
bootstrap
is "$status:$(cat "$calls")" 0: 'nothing is installed or built when the tools are there'

rm "$bin/automake"
bootstrap
is "$(cat "$calls")" 'pkg install -y automake' 'only what is missing is installed'

machine 1000 apt-get
bootstrap demo
like "$status $err" "1 *missing build tools: $tools*apt-get update && apt-get install -y $tools" \
    'a user without sudo is told what is missing, and the command'

mock sudo 'exit 1'
bootstrap check
like "$status $err" "1 *: sudo apt-get update && sudo apt-get install -y $tools" \
    'so is one whose sudo wants a password, without a terminal'
is "$(cat "$calls")" '' 'and the package manager is not run'

mock sudo "[ \"\$1\" != -n ] || exit 0; printf 'sudo ' >>'$calls'; exec \"\$@\""
bootstrap
is "$status $(cat "$calls")" "0 sudo apt-get update
sudo apt-get install -y $tools" 'sudo is used where it needs no password'

machine 1000 brew
bootstrap
is "$status $(cat "$calls")" "0 brew install $tools" 'brew needs no sudo'

machine 0
bootstrap
like "$status $err" "1 *$tools*no package manager*" 'without a package manager the tools are named'

mock dnf 'exit 1'
bootstrap
like "$status $err" '1 *failed: dnf install*' 'a failed installation stops it'

mock dnf
bootstrap
like "$status $err" "1 *still not in PATH*$tools" 'so does one that delivers nothing'

machine 0 apk
mock tool 'echo broken macro; exit 1'
bootstrap
like "$status $err" '1 *broken macro*generating configure failed' 'a failed step shows its output'

machine 1000
touch "$tree/configure" "$tree/Makefile.in" "$tree/config.status"
bootstrap check
like "$status $(cat "$calls")" '0 make *check' 'a configured release needs no autotools'

mock make 'case "$*" in *check) exit 2 ;; esac'
bootstrap check
is $status 2 'failed tests make it fail'

bootstrap --help
like "$status $out" '0 Usage:*demo*check*' '--help needs no tools'

bootstrap dance
like "$status $err" "2 *unknown command 'dance'*Usage:*" 'an unknown command is a usage error'
