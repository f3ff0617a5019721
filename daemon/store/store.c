/* store.c: the containers that every store fills. */
#include "daemon/store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int job_list_add(struct job_list *list, struct job *job)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity ? 2 * list->capacity : 16;
        struct job **items = reallocarray(list->items, capacity, sizeof(struct job *));

        if (!items)
            return -ENOMEM;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = job;
    return 0;
}

void job_list_release(struct job_list *list)
{
    free(list->items);
    *list = (struct job_list){0};
}

void job_list_free(struct job_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        job_free(list->items[i]);
    job_list_release(list);
}

static int compare_id_to_job(const void *key, const void *item)
{
    return job_ids_compare(key, &(*(struct job *const *)item)->id);
}

struct job *job_list_find(const struct job_list *list, int64_t id)
{
    if (list->count == 0)
        return NULL;

    struct job **found = bsearch(&id, list->items, list->count, sizeof(struct job *), compare_id_to_job);
    return found ? *found : NULL;
}

void store_survey_free(struct store_survey *survey)
{
    buffer_free(&survey->queues);
    buffer_free(&survey->lanes);
    *survey = (struct store_survey){0};
}

static int compare_name_to_queue(const void *name, const void *queue)
{
    return strcmp(name, ((const struct store_queue *)queue)->name);
}

struct store_queue *store_survey_queue(const struct store_survey *survey, const char *name)
{
    size_t count = ITEM_COUNT(survey->queues, struct store_queue);

    if (count == 0)
        return NULL;
    return bsearch(name, survey->queues.data, count, sizeof(struct store_queue), compare_name_to_queue);
}

static struct store_chunk *chunk_to_extend(struct store_output *output, const struct store_chunk *next)
{
    size_t count = ITEM_COUNT(output->chunks, struct store_chunk);
    if (count == 0)
        return NULL;

    struct store_chunk *last = &ITEMS(output->chunks, struct store_chunk)[count - 1];
    bool adjoins = last->of.job == next->of.job && last->of.attempt == next->of.attempt &&
                   last->stream == next->stream && last->position + (int64_t)last->size == next->position &&
                   last->offset + last->size == next->offset;

    return adjoins && last->size + next->size <= STORE_CHUNK_BYTES ? last : NULL;
}

int store_output_add(struct store_output *output, struct store_attempt of, enum job_stream stream,
                     int64_t position, const void *data, size_t size)
{
    struct store_chunk chunk = {
        .of = of, .stream = stream, .position = position, .offset = output->bytes.size};

    if (!buffer_reserve(&output->bytes, size))
        return -ENOMEM;
    buffer_append(&output->bytes, data, size);
    do {
        chunk.size = size < STORE_CHUNK_BYTES ? size : STORE_CHUNK_BYTES;

        struct store_chunk *last = chunk_to_extend(output, &chunk);
        if (last)
            last->size += chunk.size;
        else
            buffer_append(&output->chunks, &chunk, sizeof(chunk));
        chunk.position += (int64_t)chunk.size;
        chunk.offset += chunk.size;
        size -= chunk.size;
    } while (size > 0);
    return output->chunks.failed ? -ENOMEM : 0;
}

void store_output_free(struct store_output *output)
{
    buffer_free(&output->chunks);
    buffer_free(&output->bytes);
    output->more = false;
}

void store_nodes_free(struct buffer *nodes)
{
    for (size_t i = 0; i < ITEM_COUNT(*nodes, struct store_node); i++)
        buffer_free(&ITEMS(*nodes, struct store_node)[i].types);
    buffer_free(nodes);
}

enum store_plan store_plan_list(const struct store_filter *filter, const struct job_counts *all)
{
    /* Up to this many jobs are listed by sorting them; more are dense enough to find by scanning. */
    enum { MAX_SORTED = 20000 };
    int64_t candidates = 0;

    if (filter->batch)
        return PLAN_BATCH;
    for (int phase = PHASE_READY; phase < JOB_PHASES; phase++)
        candidates += all->phase[phase] * (filter->phases >> phase & 1);
    if (candidates <= MAX_SORTED)
        return PLAN_FEW;
    return filter->queue ? PLAN_QUEUE : PLAN_ALL;
}
