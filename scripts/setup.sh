#!/usr/bin/env bash
# Installs what is missing for the named groups of packages.txt, and says what it installs.
# The groups `oracle`, `psrchive` and `lint` put tools that Debian lacks into .tools/, in this checkout.
# The group `conda` builds ERFA and libcsv into the active conda environment, which environment.yml made.
set -euo pipefail
cd "$(dirname "$0")/.."

install_debian() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed: see docs/install.md." >&2
        return
    fi
    local missing=() sudo=() package
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing with apt-get: ${missing[*]}" >&2
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "That needs root, and there is no sudo. Install them as root, then try again." >&2
            exit 1
        fi
        sudo=(sudo)
    fi
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
}

install_python() {
    echo "Installing with pip into .tools/python: the packages in $1" >&2
    [[ -x .tools/python/bin/pip ]] || python3 -m venv .tools/python
    .tools/python/bin/pip install --quiet --disable-pip-version-check -r "$1"
}

# Takes a folder in .tools, and a package with its version, which has a program of the same name.
install_conda() {
    [[ -x .tools/$1/bin/${2%=*} ]] && return
    echo "Installing with micromamba into .tools/$1: $2" >&2
    micromamba create --yes --quiet --prefix "$PWD/.tools/$1" --channel conda-forge "$2"
}

# ERFA's makers publish its source inside that of their Python package.
install_erfa() (
    echo "Building ERFA into ${CONDA_PREFIX:?activate the environment first}, from the source of pyerfa" >&2
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    cd "$folder"
    pip download --quiet --disable-pip-version-check --no-deps --no-binary pyerfa pyerfa==2.0.1.5
    tar xf pyerfa-*.tar.gz
    cd pyerfa-*/liberfa/erfa/src
    rm t_*.c erfaversion.c # its tests, and the one file that needs autoconf
    cc -O2 -shared -fPIC ./*.c -lm -o "$CONDA_PREFIX/lib/liberfa.so"
    cp erfa*.h "$CONDA_PREFIX/include"
    printf '%s\n' 'Name: erfa' 'Description: ERFA' 'Version: 2.0.1' "Cflags: -I$CONDA_PREFIX/include" \
        "Libs: -L$CONDA_PREFIX/lib -lerfa" >"$CONDA_PREFIX/lib/pkgconfig/erfa.pc"
)

install_libcsv() (
    echo "Building libcsv into $CONDA_PREFIX, from Debian's copy of its source" >&2
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    cd "$folder"
    curl -fsSL -o source.tar.gz https://deb.debian.org/debian/pool/main/libc/libcsv/libcsv_3.0.3%2bdfsg.orig.tar.gz
    sha256sum --check --quiet <<<'06fddfaca720a4be7603bad63eb1833bca5b6c5a69b42b1c518a02cda2a73aef  source.tar.gz'
    tar xf source.tar.gz --strip-components 1
    cc -O2 -shared -fPIC -I. libcsv.c -o "$CONDA_PREFIX/lib/libcsv.so"
    cp csv.h "$CONDA_PREFIX/include"
)

read -ra packages <<<"$(for group; do sed -n "s/^$group //p" scripts/packages.txt; done | tr '\n' ' ')"
((${#packages[@]} == 0)) || install_debian "${packages[@]}"
for group; do
    case $group in
    conda)
        install_erfa
        install_libcsv
        ;;
    oracle) install_python tests/oracle/requirements.txt ;;
    lint)
        install_python scripts/lint-requirements.txt
        install_conda conda lua-language-server=3.17.1
        ;;
    psrchive) install_conda psrchive psrchive=2025.08.21 ;; # which brings tempo2
    esac
done
