/* status.c: the status screen. */
#include "ctl/commands.h"
#include "ctl/connection.h"
#include "ctl/print.h"

int command_status(const struct invocation *invocation)
{
    json_auto_t *reply = NULL;
    int status = ask(invocation, QUERY_TIMEOUT_MS, &reply);

    if (status == STATUS_OK)
        print_json(reply);
    return status;
}
