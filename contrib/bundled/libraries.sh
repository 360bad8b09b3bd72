# shellcheck shell=bash
# Copies packaged files into a bundle, with the libraries that they need and their licences. The
# script that sources this sets $root, the bundle's folder, and defines give_up.

: "${root:?}"
private=$root/lib/private
relocator=libzshard_relocate.so
origins=()

# These belong to the machine. A program may need newer ones than the bundle's, and loads only one.
machines_own='^(ld-linux.*|lib(c|m|dl|rt|util|pthread|resolv|gcc_s|stdc\+\+))\.so'

# take FILE DESTINATION: copies a packaged file or folder, and follows links.
take() {
    mkdir -p "$(dirname "$2")"
    cp -RL --no-preserve=ownership "$1" "$2"
    origins+=("$(find -L "$1" -type f -print -quit)")
}

# libraries_of FILE...: the paths of all that they load, directly or not.
libraries_of() {
    env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$@" |
        sed -nE 's/^\t[^ ]+ => (.*) \(0x[0-9a-f]+\)$/\1/p; s/^\t([^ ]+) => not found$/\1/p' | sort -u
}

# take_libraries_of FILE...: into lib/private, unless the bundle has them.
take_libraries_of() {
    local library name
    while read -r library; do
        name=${library##*/}
        if [[ $name =~ $machines_own || -e $root/lib/$name || -e $private/$name ]]; then
            continue
        fi
        [[ -e $library ]] || give_up "$name is needed, but is not installed"
        take "$library" "$private/$name"
    done < <(libraries_of "$@")
}

is_elf() {
    local magic
    LC_ALL=C read -r -d '' -n 4 magic <"$1" && [[ $magic == $'\177ELF' ]]
}

# Unlike DT_RUNPATH, DT_RPATH comes before LD_LIBRARY_PATH, which may name another MPI or UCX.
make_relocatable() {
    local file relative up path
    while IFS= read -r -d '' file; do
        if ! is_elf "$file" || [[ $file == */$relocator ]]; then
            continue
        fi
        relative=${file#"$root"/}
        up=${relative//[^\/]/}
        up=\$ORIGIN${up//\//\/..}
        path=$up/lib:$up/lib/private
        [[ $relative != lib/private/ucx/* ]] || path+=:\$ORIGIN
        chmod u+w "$file"
        case $relative in
        bin/* | libexec/mpi* | libexec/opal_wrapper | lib/libmpi.so.* | \
            lib/private/lib@(open-pal|pmix|prrte|ucs|hwloc).so.*)
            patchelf --add-needed "$relocator" "$file"
            ;;
        esac
        patchelf --force-rpath --set-rpath "$path" "$file"
    done < <(find "$root" -type f -print0)
}

# Since /usr was merged, dpkg knows some files without it.
package_of() {
    local file owner
    file=$(realpath "$1")
    owner=$(dpkg-query --search "$file" 2>/dev/null || dpkg-query --search "${file#/usr}" 2>/dev/null) ||
        give_up "$file belongs to no Debian package, so its licence is unknown. Build zshard" \
            "against the distribution's Open MPI and UCX."
    grep -v '^diversion ' <<<"$owner" | sed 's/: .*//; s/,.*//; q'
}

# dpkg is slow, so it is asked about only one component of a folder.
take_licences() {
    local folder=$root/share/licenses origin package packages=() text
    local -A seen

    for origin in "${origins[@]}"; do
        if [[ $origin && ! ${seen[${origin%%/mca_*}]:-} ]]; then
            seen[${origin%%/mca_*}]=1
            package=$(package_of "$origin")
            packages+=("$package")
        fi
    done
    mapfile -t packages < <(printf '%s\n' "${packages[@]}" | sort -u)
    for package in "${packages[@]}"; do
        text=/usr/share/doc/${package%:*}/copyright
        [[ -f $text ]] || give_up "$text is missing. Install $package with its documentation."
        install -D -m 644 "$text" "$folder/${package%:*}"
    done
    # Debian's copyright files refer to these.
    cp -RL /usr/share/common-licenses "$folder/"
    {
        # shellcheck disable=SC1091
        echo "These packages of $(source /etc/os-release && echo "$PRETTY_NAME") are in this bundle."
        echo "Only their binaries' library search paths and dependencies were changed."
        echo "\"apt-get source SOURCE=VERSION\" fetches the source code of each."
        echo
        dpkg-query --show --showformat '${Package} ${source:Package}=${source:Version}\n' \
            "${packages[@]}"
    } >"$folder/PACKAGES"
}
