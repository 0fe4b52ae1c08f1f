#include "core/plugin.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

const void *ws_plugin_table(const char *name, const char *symbol, int version, ws_error *err) {
    char program[PATH_MAX] = "", path[PATH_MAX + 64];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return ws_fail_null(err, "cannot find this program's folder: %m");
    snprintf(path, sizeof path, "%s/../lib/whistler/%s.so", dirname(program), name);
    if (access(path, F_OK) != 0)
        return ws_fail_null(err, "this whistler was built without its %s plugin", name);
    void *plugin = dlopen(path, RTLD_NOW);
    const int *table = plugin ? dlsym(plugin, symbol) : NULL;
    if (!table) {
        ws_fail(err, "cannot load the %s plugin: %s", name, dlerror());
    } else if (*table != version) {
        ws_fail(err, "%s belongs to another version of whistler", path);
        table = NULL;
    }
    return table;
}
