# shellcheck shell=bash
# install_packages PACKAGE...: installs those of these Debian packages that are missing.
install_packages() {
    local package missing=()
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# private_apt FOLDER ARGUMENT...: apt-get, with its sources and all its state in the folder.
private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts=/nonexistent \
        -o Dir::State::Lists="$1/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$1/apt" \
        -o APT::Install-Recommends=false -o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# unpack_packages ROOT 'SUITE...' PACKAGE...: unpacks the last suite's packages under ROOT, with all
# that they need, unless ROOT is there already. Nothing is installed.
unpack_packages() {
    local root=$1 suites=$2 state=$1.apt mirror suite
    [[ ! -d $root ]] || return 0
    mkdir -p "$state"/{lists/partial,apt/archives/partial} || return
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -v security | head -n 1)
    for suite in $suites; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$state/sources.list"
    private_apt "$state" update && private_apt "$state" install -d -y -t "$suite" "${@:3}" &&
        find "$state/apt" -name '*.deb' -exec dpkg-deb -x {} "$state/root" \; &&
        mv "$state/root" "$root" && rm -r "$state"
}
