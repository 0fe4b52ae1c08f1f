# Given every C and CUDA file, fails if one includes a header from a later folder, or Lua outside the bindings.
# Prints what each module (NAME.c with NAME.h) includes, for tsort to find circles in.
BEGIN {
    count = split("core table formats backend common cpu cuda pipeline stages rfi dedisperse sinks single_pulse " \
                  "periodic timing polarimetry plot sched bind shell", order)
    for (i = 1; i <= count; i++) rank[order[i]] = i
}

function refuse(why) {
    printf "%s:%d: %s\n", FILENAME, FNR, why >"/dev/stderr"
    failed = 1
}

# A stream points to its stage, and a stage is given its stream, so those two are one module.
function module(file) {
    gsub(/^(src|kernels)\/|\.[a-z]+$/, "", file)
    return file == "pipeline/stage" ? "pipeline/stream" : file
}

function folder(name) { return substr(name, 1, index(name, "/") - 1) }

FNR == 1 {
    own = module(FILENAME)
    layer = folder(own)
    if (!(layer in rank)) refuse(layer " has no place in scripts/layers.awk")
}

# common/shared.h is macros for everyone.
/^#include "/ && !/"common\/shared\.h"/ {
    split($0, quoted, "\"")
    other = module(quoted[2])
    if (rank[folder(other)] > rank[layer]) refuse(layer " may not depend on " folder(other))
    print own, other
}

/^#include [<"](lua|lauxlib|lualib)\.h/ && rank[layer] < rank["bind"] { refuse("only src/bind and src/shell may know Lua") }

END { exit failed }
