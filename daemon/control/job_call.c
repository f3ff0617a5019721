#include "daemon/control/job_call.h"

#include <errno.h>
#include <stdlib.h>

static void on_resume(void *state)
{
    struct job_call *call = state;

    call->client_behind = false;
}

static void on_abandon(void *state)
{
    struct job_call *call = state;

    jobs_abandon(call->handle);
    free(call);
}

struct job_call *job_call_new(struct control_request *request, const struct fields *fields,
                              json_t *(*render)(const struct jobs_reply *reply))
{
    if (fields && fields_refused(fields, request))
        return NULL;

    struct job_call *call = malloc(sizeof *call);
    if (call)
        *call = (struct job_call){.request = request, .render = render};
    else
        control_reply(request, NULL);
    return call;
}

void job_call_started(struct job_call *call, struct jobs_call *handle)
{
    static const struct control_hooks hooks = {.resume = on_resume, .abandon = on_abandon};

    if (handle) {
        call->handle = handle;
        control_set_hooks(call->request, &hooks, call);
    } else {
        control_reply(call->request, NULL);
        free(call);
    }
}

void job_call_reply(void *call, const struct jobs_reply *reply)
{
    struct job_call *ended = call;

    if (reply->code < 0)
        control_fail(ended->request, reply->code, reply->error);
    else
        control_reply(ended->request, ended->render(reply));
    free(ended);
}
