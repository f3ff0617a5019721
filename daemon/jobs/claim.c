/* claim.c: choosing the jobs to start, and recording their start. Runs on the store's thread.
 *
 * The next job is the one of highest priority; among equals, that of the queue with the fewest running for
 * its weight, or else whose turn it is by rota.h; within a queue, the oldest. If it does not fit, nothing
 * that needs the same resource may pass it, or a large job would wait for ever. A lane is read only once it
 * comes first, and only its head, so the cost does not depend on the backlog.
 */
#include "daemon/jobs/round.h"

#include "base/cleanup.h"
#include "base/units.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

enum { DEFAULT_WEIGHT = 100 };

/* Jobs claimed ahead wait in memory, so they must be small. */
enum { MAX_AHEAD_BYTES = 4096 };
enum { MAX_CLAIMED_BYTES = 16 << 20 };

/* A rate makes up for this much lateness, so that timers and commits do not lower it. */
#define RATE_TOLERANCE_NS (10 * NS_PER_MS)

struct claim_queue {
    struct store_queue *stored;
    const struct queue_settings *settings;
    char key[STORE_NAME_SIZE + 8];
    int64_t running;
    int64_t claimed_ahead; /* of those, in this round */
    double place;          /* in the rota, as of the start of its turn */
    int64_t in_turn;       /* jobs claimed since then */
    int64_t interval_ns;   /* between starts, or 0 */
    int64_t next_start_at; /* under its rate */
    bool started_any;
};

/* Of a lane, as of when it was last looked at: never worse than it really is. */
struct rank {
    int32_t priority;
    int64_t turns; /* that its queue has had */
    double place;
    int64_t id;
};

struct claim_lane {
    const struct store_lane *lane;
    struct claim_queue *queue;
    enum job_kind kind;
    struct job_list page; /* entries before `next` have been claimed and are NULL */
    size_t next, page_size;
    struct rank rank;
    bool closed;
};

struct claim {
    struct round *round;
    struct claim_request room; /* what is left of it */
    struct claim_queue *queues;
    struct claim_lane *lanes;
    size_t lane_count;
    struct claim_lane **heap; /* the best rank first */
    size_t heap_count;
    int64_t turn;        /* jobs that a queue may claim for one turn */
    size_t saved, bytes; /* of round->claimed */
};

static void claim_free(struct claim *claim)
{
    for (size_t i = 0; i < claim->lane_count; i++)
        job_list_free(&claim->lanes[i].page);
    free(claim->lanes);
    free(claim->heap);
    free(claim->queues);
}

static bool is_limited(const struct queue_settings *settings)
{
    return settings->concurrency > 0 || settings->rate > 0;
}

static int64_t weight_of(const struct claim_queue *queue)
{
    return queue->settings->weight ? queue->settings->weight : DEFAULT_WEIGHT;
}

/* A limit holds for all daemons together, so they take turns at a limited queue. */
static int open_queue(struct claim *claim, struct claim_queue *queue, struct store_queue *stored)
{
    struct ledger *ledger = &claim->round->ledger;

    queue->stored = stored;
    queue->settings = policy_queue(claim->round->policy, stored->name);
    queue->place = rota_place(&claim->round->rota, stored->name, weight_of(queue));
    if (is_limited(queue->settings)) {
        snprintf(queue->key, sizeof(queue->key), "queue/%s", stored->name);
        TRY(STORE(ledger, lock_value, queue->key, &queue->next_start_at));
        TRY(STORE(ledger, counts, STORE_QUEUE, stored->name, &stored->counts));
    }
    queue->running = stored->counts.phase[PHASE_RUNNING];
    if (queue->settings->rate > 0) {
        queue->interval_ns = MAX(1, (int64_t)((double)NS_PER_SECOND / queue->settings->rate));
        /* The clock may have been set back, or the rate raised. But a daemon that had its turn first may
         * well have read the clock later. */
        int64_t latest = ledger->now + queue->interval_ns;
        queue->started_any = queue->next_start_at > latest + (ledger->store->shared ? NS_PER_SECOND : 0);
        if (queue->started_any)
            queue->next_start_at = latest;
        if (queue->next_start_at < ledger->now - MAX(RATE_TOLERANCE_NS, queue->interval_ns))
            queue->next_start_at = ledger->now;
        queue->next_start_at = MAX(queue->next_start_at, ledger->now - RATE_TOLERANCE_NS);
    }
    return 0;
}

static bool queue_has_room(struct claim *claim, const struct claim_queue *queue)
{
    if (queue->settings->concurrency > 0 && queue->running >= queue->settings->concurrency)
        return false;
    if (queue->interval_ns == 0 || queue->next_start_at <= claim->round->ledger.now)
        return true;
    round_look_again_at(claim->round, queue->next_start_at);
    return false;
}

/* About how many more jobs of a kind can be claimed. */
static int64_t room_for(const struct claim_request *room, enum job_kind kind)
{
    int64_t count = MIN(room->capacity.slots, room->capacity.memory_slots) - room->load.jobs;

    if (kind == KIND_COMMAND)
        count = MIN(count, (room->capacity.millicpus - room->load.millicpus + 999) / 1000);
    return MAX(count, 0) + room->ahead[kind];
}

static int open_lanes(struct claim *claim)
{
    struct store_survey *survey = &claim->round->survey;
    const struct store_lane *lanes = ITEMS(survey->lanes, struct store_lane);
    size_t count = ITEM_COUNT(survey->lanes, struct store_lane);

    claim->lanes = calloc(count, sizeof(*claim->lanes));
    claim->queues = calloc(ITEM_COUNT(survey->queues, struct store_queue) + 1, sizeof(*claim->queues));
    claim->heap = calloc(count, sizeof(struct claim_lane *));
    if (!claim->lanes || !claim->queues || !claim->heap)
        return ledger_out_of_memory(&claim->round->ledger);
    for (size_t i = 0; i < count; i++) {
        struct store_queue *stored = store_survey_queue(survey, lanes[i].queue);
        if (!stored || stored->paused || !types_contain(&claim->round->policy->types, lanes[i].type))
            continue;

        struct claim_queue *queue = &claim->queues[stored - ITEMS(survey->queues, struct store_queue)];
        if (!queue->stored)
            TRY(open_queue(claim, queue, stored));
        claim->lanes[claim->lane_count++] = (struct claim_lane){
            .lane = &lanes[i],
            .queue = queue,
            .kind = type_is_command(lanes[i].type) ? KIND_COMMAND : KIND_PLUGIN,
            .page.more = true,
        };
    }
    return 0;
}

static int save_claimed(struct claim *claim)
{
    const struct job_list *claimed = &claim->round->claimed;
    size_t first = claim->saved;

    claim->saved = claimed->count;
    if (first == claimed->count)
        return 0;
    return ledger_save(&claim->round->ledger, claimed->items + first, claimed->count - first, NULL);
}

/* A first page is the lane's even share of the room. Reading more would lock jobs that others could take. */
static size_t next_page_size(const struct claim *claim, const struct claim_lane *lane)
{
    const struct claim_queue *queue = lane->queue;
    int64_t room = lane->lane->apart ? 1 : room_for(&claim->room, lane->kind);
    int64_t wanted = lane->page_size ? 4 * (int64_t)lane->page_size
                                     : MAX(room / (int64_t)claim->lane_count, claim->turn - 1) + 1;

    if (queue->settings->concurrency > 0)
        room = MIN(room, queue->settings->concurrency - queue->running);
    if (queue->interval_ns > 0)
        room = MIN(room, RATE_TOLERANCE_NS / queue->interval_ns + 1);
    return (size_t)MAX(1, MIN(wanted, room));
}

static int read_page(struct claim *claim, struct claim_lane *lane)
{
    if (lane->page_size > 0)
        TRY(save_claimed(claim)); /* or they would be read again */
    job_list_free(&lane->page);
    lane->next = 0;
    lane->page_size = next_page_size(claim, lane);
    return STORE(&claim->round->ledger, ready, lane->lane, lane->page_size, &lane->page);
}

static struct job *head_of(const struct claim_lane *lane)
{
    return lane->page.items[lane->next];
}

/* No more queues can run jobs at once than there are slots. Where more are waiting, claiming ahead serves
 * that many, each with a run of jobs. One job of every queue would touch pages all over the store. */
static void choose_turn(struct claim *claim)
{
    const struct claim_request *room = &claim->room;
    int64_t waiting = 0;

    for (size_t i = 0; i < ITEM_COUNT(claim->round->survey.queues, struct store_queue); i++)
        waiting += claim->queues[i].stored != NULL;
    claim->turn = 1;
    if (waiting > room->capacity.slots)
        claim->turn += (room->ahead[KIND_PLUGIN] + room->ahead[KIND_COMMAND]) / room->capacity.slots;
}

/* A lane whose next job has not been read is ranked by its head, which is no worse. */
static struct rank rank_of(const struct claim *claim, const struct claim_lane *lane)
{
    const struct claim_queue *queue = lane->queue;
    int64_t turns = queue->running - queue->claimed_ahead + queue->claimed_ahead / claim->turn;

    if (lane->next == lane->page.count)
        return (struct rank){lane->lane->head_priority, turns, queue->place, lane->lane->head_id};
    return (struct rank){head_of(lane)->spec.priority, turns, queue->place, head_of(lane)->id};
}

static bool goes_before(const struct claim_lane *a, const struct claim_lane *b)
{
    int64_t a_share = a->rank.turns * weight_of(b->queue), b_share = b->rank.turns * weight_of(a->queue);

    if (a->rank.priority != b->rank.priority)
        return a->rank.priority > b->rank.priority;
    if (a_share != b_share)
        return a_share < b_share;
    return a->rank.place != b->rank.place ? a->rank.place < b->rank.place : a->rank.id < b->rank.id;
}

static void sift_down(struct claim *claim, size_t at)
{
    struct claim_lane **heap = claim->heap, *lane = heap[at];

    for (size_t child; (child = 2 * at + 1) < claim->heap_count; at = child) {
        if (child + 1 < claim->heap_count && goes_before(heap[child + 1], heap[child]))
            child++;
        if (!goes_before(heap[child], lane))
            break;
        heap[at] = heap[child];
    }
    heap[at] = lane;
}

static void order_lanes(struct claim *claim)
{
    claim->heap_count = claim->lane_count;
    for (size_t i = claim->lane_count; i-- > 0;) {
        claim->lanes[i].rank = rank_of(claim, &claim->lanes[i]);
        claim->heap[i] = &claim->lanes[i];
        sift_down(claim, i);
    }
}

/* Ranks the first lane again, and tells whether it is still first. */
static bool stays_first(struct claim *claim)
{
    struct claim_lane *lane = claim->heap[0];

    lane->rank = rank_of(claim, lane);
    sift_down(claim, 0);
    return claim->heap[0] == lane;
}

static int find_best(struct claim *claim, struct claim_lane **ret_lane)
{
    for (*ret_lane = NULL; !*ret_lane && claim->heap_count > 0;) {
        struct claim_lane *lane = claim->heap[0];
        bool used_up = lane->next == lane->page.count;

        if (lane->closed || (used_up && !lane->page.more) || !queue_has_room(claim, lane->queue)) {
            claim->heap[0] = claim->heap[--claim->heap_count];
            sift_down(claim, 0);
        } else if (!stays_first(claim)) {
            continue;
        } else if (used_up) {
            TRY(read_page(claim, lane));
        } else {
            *ret_lane = lane;
        }
    }
    return 0;
}

/* A job claimed ahead is recorded as started before it is, which a crash would turn into a failure of an
 * at-most-once job, and which would use up a queue's limits. */
static bool may_go_ahead(const struct claim *claim, const struct claim_lane *lane)
{
    const struct job *job = head_of(lane);

    return claim->room.ahead[lane->kind] > 0 && !job->spec.at_most_once && !job->status.apart &&
           !is_limited(lane->queue->settings) && job_spec_size(&job->spec) <= MAX_AHEAD_BYTES;
}

static int take(struct claim *claim, struct claim_lane *lane)
{
    struct round *round = claim->round;
    struct claim_queue *queue = lane->queue;
    struct job *job = head_of(lane);
    struct load load = admission_load(&claim->room.capacity, job);

    if (job_list_add(&round->claimed, job) < 0)
        return ledger_out_of_memory(&round->ledger);
    lane->page.items[lane->next++] = NULL;
    machine_start(job, round->node, round->ledger.now);
    load_add(&claim->room.load, &load, 1);
    claim->bytes += job_spec_size(&job->spec);
    queue->running++;
    queue->next_start_at += queue->interval_ns;
    queue->started_any = true;
    queue->stored->counts.phase[PHASE_READY]--;
    queue->stored->counts.phase[PHASE_RUNNING]++;
    return 0;
}

/* A job that goes first by its priority alone takes nobody's turn. */
static bool first_has_rival(const struct claim *claim)
{
    for (size_t i = 1; i < MIN(claim->heap_count, 3); i++)
        if (claim->heap[i]->rank.priority == claim->heap[0]->rank.priority)
            return true;
    return false;
}

static void end_turn(struct claim *claim, struct claim_queue *queue)
{
    queue->place = rota_move_back(&claim->round->rota, queue->place, queue->in_turn, weight_of(queue));
    queue->in_turn = 0;
}

static void close_competing_lanes(struct claim *claim, enum admission refusal)
{
    for (struct claim_lane *lane = claim->lanes; lane < claim->lanes + claim->lane_count; lane++) {
        if (refusal == NO_APART_SLOT)
            lane->closed |= lane->lane->apart;
        else
            lane->closed |= refusal != NO_CPU || lane->kind == KIND_COMMAND;
    }
}

static int take_while_room(struct claim *claim)
{
    while (room_for(&claim->room, KIND_PLUGIN) + room_for(&claim->room, KIND_COMMAND) > 0) {
        struct claim_lane *lane;

        TRY(find_best(claim, &lane));
        if (!lane)
            break;
        if (claim->bytes >= MAX_CLAIMED_BYTES) {
            round_look_again_at(claim->round, claim->round->ledger.now);
            break;
        }

        enum admission admission = admission_check(&claim->room.capacity, &claim->room.load, head_of(lane));
        if (admission != ADMITTED && !may_go_ahead(claim, lane)) {
            close_competing_lanes(claim, admission);
            continue;
        }
        claim->room.ahead[lane->kind] -= admission != ADMITTED;
        lane->queue->claimed_ahead += admission != ADMITTED;
        TRY(take(claim, lane));
        lane->queue->in_turn += first_has_rival(claim);
        if (admission == ADMITTED || lane->queue->claimed_ahead % claim->turn == 0)
            end_turn(claim, lane->queue);
    }
    return save_claimed(claim);
}

static int close_queue(struct claim *claim, struct claim_queue *queue)
{
    end_turn(claim, queue);
    rota_add(&claim->round->rota, queue->stored->name, queue->place);
    if (!queue->started_any || queue->interval_ns == 0)
        return 0;
    return STORE(&claim->round->ledger, set_value, queue->key, queue->next_start_at);
}

int claim_jobs(struct round *round)
{
    AUTO(claim_free) struct claim claim = {.round = round, .room = round->claim};

    if (round->survey.paused || round->survey.lanes.size == 0)
        return 0;
    TRY(open_lanes(&claim));
    choose_turn(&claim);
    order_lanes(&claim);
    TRY(take_while_room(&claim));
    rota_clear(&round->rota);
    for (size_t i = 0; i < ITEM_COUNT(round->survey.queues, struct store_queue); i++)
        if (claim.queues[i].stored)
            TRY(close_queue(&claim, &claim.queues[i]));
    return 0;
}
