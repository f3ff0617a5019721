/* main.c: gmpctl, the client of gmpd's control socket. */
#include "base/cleanup.h"
#include "ctl/cli.h"
#include "ctl/print.h"

/* With this, no JSON value that gmpctl builds can be missing a part. */
static void *allocate_or_exit(size_t size)
{
    void *memory = malloc(size);

    if (!memory)
        exit(complain(STATUS_FAILED, "out of memory"));
    return memory;
}

int main(int argc, char **argv)
{
    AUTO(invocation_free) struct invocation invocation = {0};

    json_set_alloc_funcs(allocate_or_exit, free);
    int status = cli_parse(argc, argv, &invocation);
    if (status == STATUS_OK && invocation.command)
        status = invocation.command->run(&invocation);

    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(STATUS_FAILED, "could not write to standard output: %m");
    return status;
}
