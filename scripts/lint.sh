#!/usr/bin/env bash
# Checks the named files, or every file; --fix reformats them instead. Run it as `make lint` or
# `make format`, which supply CC and CFLAGS. `scripts/setup.sh lint` installs the tools.
set -u
cd "$(dirname "$0")/.." || exit
PATH=$PWD/.tools/python/bin:$PWD/.tools/conda/bin:$PATH

fix=false
if [[ ${1:-} == --fix ]]; then
    fix=true
    shift
fi
mapfile -t files < <(git ls-files --cached --others --exclude-standard -- "$@" | sort -u)
read -ra cflags <<<"${CFLAGS:?run this as make lint} -DWS_ISA=portable"
failed=()

# check NAME PATTERN COMMAND...: runs the command on those files whose paths match.
check() {
    local name=$1 pattern=$2 file chosen=()
    shift 2
    for file in "${files[@]}"; do
        # A PSRDADA plugin compiles only against a site's own headers.
        [[ $file == src/core/psrdada/* && $name =~ -Werror|clang-tidy ]] && continue
        [[ -f $file && $file =~ $pattern ]] && chosen+=("$file")
    done
    ((${#chosen[@]} == 0)) || "$@" "${chosen[@]}" || failed+=("$name")
}

compile() {
    printf '%s\n' "$@" | xargs -P "$(nproc)" -I{} "$CC" "${cflags[@]}" -Werror -c {} -o /dev/null
}

tidy() {
    printf '%s\n' "$@" | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "${cflags[@]}" -fno-caret-diagnostics
}

# A circle may pass through files that were not named.
layers() (
    set -o pipefail
    find src kernels -type f | grep -E "$c" | xargs awk -f scripts/layers.awk | tsort >/dev/null
)

# The server sees the whole project, for its types; only the named files' findings count.
lua_types() {
    local log report
    log=$(mktemp -d)
    report=$(lua-language-server --check . --checklevel Warning --logpath "$log" --metapath "$log/meta" 2>&1 |
        tr '\r' '\n' | sed 's/\x1b\[[0-9;]*m//g')
    rm -rf "$log"
    [[ $report == *"Diagnosis complete"* ]] || { echo "$report"; return 1; }
    ! grep -F "$(printf '%s:\n' "$@")" <<<"$report"
}

c='\.(c|cpp|h|cu|cuh)$'
web='\.(js|css|html)$'
export DENO_NO_UPDATE_CHECK=1
if $fix; then
    check clang-format "$c" clang-format -i
    check lua-format '\.lua$' lua-language-server scripts/format-lua.lua --fix
    check ruff '\.py$' ruff check --quiet --fix-only
    check ruff '\.py$' ruff format --quiet
    check deno-format "$web" deno fmt --quiet
else
    check clang-format "$c" clang-format --dry-run -Werror
    check layers "^(src|kernels)/.*$c" layers
    check -Werror '^(src|kernels|tools)/.*\.c$' compile
    check clang-tidy '\.c$' tidy
    check lua-format '\.lua$' lua-language-server scripts/format-lua.lua --check
    check lua-layers '^lua/' scripts/lua-layers.sh
    check luacheck '\.lua$' luacheck --quiet --no-color --formatter plain --codes
    check lua-language-server '^(lua|examples|scripts)/.*\.lua$' lua_types
    check shellcheck '\.sh$|^\.ci/run$' shellcheck
    check ruff '\.py$' ruff check --quiet
    check ruff '\.py$' ruff format --quiet --diff
    check mypy '^scripts/.*\.py$' mypy --strict --no-error-summary
    check deno-format "$web" deno fmt --quiet --check
    check deno-lint '\.js$' deno lint --quiet
    check deno-types '\.js$' deno check --quiet --no-remote --no-npm
fi

if ((${#failed[@]})); then
    echo "lint failed: ${failed[*]} (\`make format\` mends layout)" >&2
    exit 1
fi
