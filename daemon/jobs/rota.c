#include "daemon/jobs/rota.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct rota_entry {
    char queue[STORE_NAME_SIZE];
    double place;
};

static int compare_name_to_entry(const void *queue, const void *entry)
{
    return strcmp(queue, ((const struct rota_entry *)entry)->queue);
}

double rota_place(const struct rota *rota, const char *queue, int64_t weight)
{
    size_t count = ITEM_COUNT(rota->waiting, struct rota_entry);
    const struct rota_entry *entry =
        count ? bsearch(queue, rota->waiting.data, count, sizeof *entry, compare_name_to_entry) : NULL;

    return entry ? entry->place : rota->front + 1 / (double)weight;
}

double rota_move_back(struct rota *rota, double place, int64_t jobs, int64_t weight)
{
    if (jobs == 0)
        return place;
    rota->front = MAX(rota->front, place);
    return rota->front + (double)jobs / (double)weight;
}

void rota_clear(struct rota *rota)
{
    buffer_free(&rota->waiting);
}

void rota_add(struct rota *rota, const char *queue, double place)
{
    struct rota_entry entry = {.place = place};

    memccpy(entry.queue, queue, '\0', sizeof entry.queue - 1);
    buffer_append(&rota->waiting, &entry, sizeof entry);
}
