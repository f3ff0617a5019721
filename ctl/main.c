/* main.c: gmpctl, the client of gmpd's control socket. */
#include "base/cleanup.h"
#include "base/descriptors.h"
#include "ctl/cli.h"
#include "ctl/print.h"

#include <string.h>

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

    fill_standard_descriptors(O_PATH); /* or a job's output could be sent to the daemon as requests */
    json_set_alloc_funcs(allocate_or_exit, free);
    int status = cli_parse(argc, argv, &invocation);
    if (status == STATUS_OK && invocation.command)
        status = invocation.command->run(&invocation);

    int r = flush_output();
    return r < 0 ? complain(STATUS_FAILED, "could not write to standard output: %s", strerror(-r)) : status;
}
