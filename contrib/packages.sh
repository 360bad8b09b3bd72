# shellcheck shell=bash
# Installs Debian packages for the scripts that source this file.

# install_packages PACKAGE...: installs those that are missing, or names them and fails.
install_packages() {
    local package missing=() as_root=()

    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. You need the equivalents of: $*" >&2
        return 0
    fi
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} == 0)); then
        return 0
    fi

    if (($(id -u) != 0)); then
        if ! can_sudo; then
            echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}"
    # These scripts may run side by side, and apt does not wait for all of its own locks.
    {
        flock --wait 900 7 || true
        # One unreachable source fails the update, though the others may have all that is needed.
        "${as_root[@]}" apt-get -qq update 7<&- || true
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
            install --no-install-recommends "${missing[@]}" </dev/null >/dev/null 7<&-
    } 7<"${BASH_SOURCE[0]}"
}

# Asks for a password only where there is a terminal to type it on.
can_sudo() {
    command -v sudo >/dev/null && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }
}
