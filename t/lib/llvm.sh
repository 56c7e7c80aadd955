# shellcheck shell=sh
# What the scripts that test LLVM's parts know of the build. Sourced after tap.sh.

# shellcheck source=/dev/null
. ./t/llvm-settings.sh
# shellcheck disable=SC2034 # the tests read them
jitmem_llvm=$PWD/jitmem-llvm fixtures=${srcdir:?}/t/fixtures/llvm

need_companion() {
    case ${commands:?} in
    *jitmem-llvm*) ;;
    *) skip_all 'configured without --with-llvm' ;;
    esac
}
