/* load.c: the listener is a module, since libmicrohttpd brings a TLS library that takes much of an idle
 * daemon's memory. */
#include "daemon/http/http.h"

#include "base/cleanup.h"
#include "base/paths.h"

#include <dlfcn.h>

int http_load(const struct http_module **ret_module, struct error *error)
{
    AUTO_FREE char *path = path_installed(HTTP_MODULE);
    if (!path)
        return error_set(error, -ENOENT, "could not find where gmpd is installed");

    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *ret_module = library ? dlsym(library, "gmpd_http_module") : NULL;
    return *ret_module ? 0 : error_set(error, -ENOENT, "could not load the HTTP listener: %s", dlerror());
}
