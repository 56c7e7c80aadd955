# shellcheck shell=bash disable=SC2034,SC2154 # it shares the variables of .ci/matrix
# The targets of .ci/matrix that run on another kernel, through .ci/guest.

guest_targets=(linux-{5.10,6.1,6.12,arm64-4k,arm64-16k} gvisor selinux-{execmem,execmod,execute}
    overcommit strict-commit few-mappings memfd-noexec huge-pages-{always,never} quick-{oldest,16k})

# Short tests of what differs between kernels. None waits for a clock or for another thread.
quick_tests=(t/0100-allocate.t t/0110-protect.t t/0300-degrading.t t/0520-pool-strategy.t
    t/0580-pool-descriptors.t t/0600-engine-symbols.t)

# guest SYSTEM [OPTION-OF-GUEST...]: shares the build of gcc-memfd, or of the aarch64 targets.
# Many cases use up the mappings, which goes faster with a quarter of the usual number.
guest() {
    system=$1 guest_options=(-s vm.max_map_count=16384 "${@:2}") guest_tests=() runner=run_in_guest
    goals=(libjitmem.la t/objects/stamp t/fixtures/limits/overcommit)
    directory=gcc-memfd options=(CC=gcc CXX=g++) packages=(qemu-system-x86)
    case $system in
    arm64-*)
        cross aarch64-linux-gnu arm64
        directory=aarch64 packages+=(g++-aarch64-linux-gnu qemu-system-arm)
        ;;
    gvisor) guest_options=() packages=(runsc) ;;
    esac
    packages+=(cpio debian-archive-keyring)
}

# huge_pages MODE
huge_pages() {
    local settings=/sys/kernel/mm/transparent_hugepage
    guest 6.12 -s "$settings/enabled=$1" -s "$settings/shmem_enabled=$1"
}

# quick SYSTEM: has a build of its own, of nothing but what it runs.
quick() {
    guest "$1"
    directory=quick-$1 guest_tests=("${quick_tests[@]}") goals=(t/libtest.la t/objects/stamp)
    options+=(CFLAGS=-O0 --disable-shared --enable-static)
    runner=run_quickly
}

describe_guest() {
    case $1 in
    linux-*) guest "${1#linux-}" ;;
    gvisor) guest gvisor ;;
    selinux-*) guest 6.12 -d "${1#selinux-}" && packages+=(checkpolicy) ;;
    overcommit) guest 5.10 && runner=run_at_the_commit_limit ;;
    strict-commit) guest 6.12 -s vm.overcommit_ratio=100 -s vm.overcommit_memory=2 ;;
    few-mappings) guest 6.12 -s vm.max_map_count=4096 ;;
    memfd-noexec) guest 6.12 -s vm.memfd_noexec=2 ;;
    huge-pages-*) huge_pages "${1#huge-pages-}" ;;
    quick-oldest) quick 5.10 ;;
    quick-16k) quick arm64-16k ;;
    esac
}

program_tests() {
    # shellcheck disable=SC2016 # make expands it
    make -s --eval='print-program-tests: ; @echo $(program_tests)' print-program-tests
}

run_in_guest() {
    local file files=() status=0
    [[ -z ${JITMEM_MATRIX_TESTS-} ]] || read -ra guest_tests <<<"$JITMEM_MATRIX_TESTS"
    ((${#guest_tests[@]})) || read -ra guest_tests < <(program_tests)
    make -s -j"$(nproc)" "${guest_tests[@]}" >/dev/null || return
    for file in "${guest_tests[@]}" t/objects .libs/libjitmem.so; do
        [[ ! -e $file ]] || files+=(-f "$file")
    done
    ../source/.ci/guest "${files[@]}" "${guest_options[@]}" "$system" \
        guest-tests "${guest_tests[@]}" >"t/$target.log" || status=1
    record_results "t/$target" | grep -v '^# .* took'
    return $status
}

# On a busy host, two processors spend much of their time waiting for each other.
run_quickly() {
    JITMEM_GUEST_CPUS=1 run_in_guest
}

# The program takes each backend in turn. 5.10 has no MADV_POPULATE_WRITE.
run_at_the_commit_limit() {
    local kernel program=t/fixtures/limits/overcommit status=0
    for kernel in 5.10 6.12; do
        ../source/.ci/guest -f $program -s vm.overcommit_kbytes=40000 -s vm.user_reserve_kbytes=0 \
            -s vm.overcommit_memory=2 $kernel $program >"t/$kernel.log" || status=1
        echo "Linux $kernel"
        record_results "t/$kernel"
    done
    return $status
}
