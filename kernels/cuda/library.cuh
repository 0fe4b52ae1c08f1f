/* A library of NVIDIA's that is loaded on first use. */
#pragma once
#include <dlfcn.h>

#include <string>

#include "core/error.h"

struct LateLibrary {
    void *handle;
    std::string fault; /* empty if all is well */

    explicit LateLibrary(const std::string &file) : handle(dlopen(file.c_str(), RTLD_NOW)) {
        if (!handle) fault = dlerror();
    }

    void *find(const char *name) {
        void *function = handle ? dlsym(handle, name) : nullptr;
        if (handle && !function) fault = dlerror();
        return function;
    }

    bool usable(const char *title, ws_error *err) const {
        return fault.empty() ||
               ws_fail(err,
                       "cannot load %s (%s): add CUDA's libraries to LD_LIBRARY_PATH, or work on the cpu",
                       title, fault.c_str());
    }
};

/* A member, of a struct derived from LateLibrary, that points to the function of the same name. */
#define WS_LATE(name) decltype(&::name) name = (decltype(&::name))find(#name)
