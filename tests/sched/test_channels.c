/* Channels, select and timer channels. */
#include "scenario.h"

#include <string.h>

static gmp_chan *channel, *other;
static atomic_long counter;

static void free_channels(void)
{
    gmp_chan_free(channel);
    gmp_chan_free(other);
}

#define CHANNEL_SCENARIO(function) SCENARIO(function, .after = free_channels)

static void send_sequence(long i)
{
    (void)i;
    for (long value = 0; value < 2000; value++)
        CHECK_OK(gmp_chan_send(channel, &value));
    CHECK_OK(gmp_chan_close(channel));
}

static void test_values_arrive_in_order_at_any_capacity(void)
{
    static const size_t capacities[] = {0, 1, 2, 3, 100, 5000};

    for (size_t i = 0; i < ARRAY_SIZE(capacities); i++) {
        long expected = 0;

        channel = long_chan(capacities[i]);
        fan_out(1, send_sequence);
        for (long value; gmp_chan_recv(channel, &value) == 0;)
            CHECK_EQ(value, expected++);
        CHECK_EQ(expected, 2000);
        join();
        gmp_chan_free(channel);
    }
}

static unsigned char pattern[1000];

static void send_patterns(long i)
{
    (void)i;
    for (int shift = 0; shift < 5; shift++)
        CHECK_OK(gmp_chan_send(channel, pattern + shift));
}

static void test_elements_of_any_size_are_copied_exactly(void)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)(1 + i % 251);
    for (size_t size = 0; size < 900; size += 1 + size / 8) {
        channel = gmp_chan_new(size, size % 3);
        fan_out(1, send_patterns);
        for (int shift = 0; shift < 4; shift++) {
            unsigned char received[sizeof pattern] = {0};

            CHECK_OK(gmp_chan_recv(channel, received));
            CHECK(memcmp(received, pattern + shift, size) == 0 && received[size] == 0);
        }
        CHECK_OK(gmp_chan_recv(channel, NULL));
        join();
        gmp_chan_free(channel);
    }
}

static void test_impossibly_large_channel_is_refused(void)
{
    CHECK(!gmp_chan_new(SIZE_MAX / 2, 4));
    CHECK(!gmp_chan_new(16, SIZE_MAX / 8));
}

static void test_full_or_empty_channel_times_out_and_moves_nothing(void)
{
    long value = 7;

    channel = long_chan(2);
    CHECK_EQ(gmp_chan_recv_until(channel, &value, 0), -ETIMEDOUT);
    CHECK_EQ(gmp_chan_recv_until(channel, &value, SOON), -ETIMEDOUT);
    CHECK_OK(gmp_chan_send_until(channel, &value, 0));
    CHECK_OK(gmp_chan_send_until(channel, &value, 0));

    int64_t deadline = SOON;
    CHECK_EQ(gmp_chan_send_until(channel, &value, deadline), -ETIMEDOUT);
    CHECK_IS(gmp_now(), >=, deadline);
    CHECK_EQ(gmp_chan_len(channel), 2);
    CHECK_OK(gmp_chan_recv_until(channel, &value, 0));
    CHECK_EQ(gmp_chan_len(channel), 1);
}

static void test_closed_channel_drains_and_then_refuses(void)
{
    long value = 5;

    channel = long_chan(4);
    CHECK_OK(gmp_chan_send(channel, &value));
    CHECK_OK(gmp_chan_close(channel));
    CHECK_EQ(gmp_chan_close(channel), -EPIPE);
    CHECK_EQ(gmp_chan_send(channel, &value), -EPIPE);
    value = 0;
    CHECK_OK(gmp_chan_recv(channel, &value));
    CHECK_EQ(value, 5);
    CHECK_EQ(gmp_chan_recv(channel, &value), -EPIPE);
}

static void wait_to_be_refused(long i)
{
    CHECK_EQ(i % 2 ? gmp_chan_send(channel, &i) : gmp_chan_recv(other, &i), -EPIPE);
}

static void test_close_wakes_every_sender_and_receiver(void)
{
    channel = long_chan(0);
    other = long_chan(3);
    fan_out(600, wait_to_be_refused);
    await_waiting(600);
    CHECK_OK(gmp_chan_close(channel));
    CHECK_OK(gmp_chan_close(other));
    join();
}

static void send_next_ticket(long i)
{
    i = counter++;
    CHECK_OK(gmp_chan_send(channel, &i));
}

static void test_waiting_senders_are_served_in_order(void)
{
    channel = long_chan(0);
    for (long i = 1; i <= 10; i++) {
        fan_out(1, send_next_ticket);
        await_waiting(i);
    }
    for (long i = 0, value; i < 10; i++) {
        CHECK_OK(gmp_chan_recv(channel, &value));
        CHECK_EQ(value, i);
    }
}

static void reply(void *to)
{
    CHECK_OK(gmp_chan_send(to, &(long){1}));
}

static void ask_and_free_at_once(long i)
{
    for (long round = shrunk(3000); round > 0; round--) {
        gmp_chan *answer = long_chan((size_t)i % 2);

        CHECK_OK(gmp_go(reply, answer));
        if (round % 3)
            CHECK_OK(gmp_chan_recv(answer, NULL));
        else
            CHECK_EQ(gmp_select(&(gmp_case){.chan = answer, .op = GMP_RECV}, 1, GMP_FOREVER), 0);
        gmp_chan_free(answer);
    }
}

static void test_channel_may_be_freed_once_its_send_is_received(void)
{
    fan_out(8, ask_and_free_at_once);
}

static void bounce(long i)
{
    while (gmp_chan_send(i ? channel : other, &i) == 0 && gmp_chan_recv(i ? other : channel, NULL) == 0)
        continue;
}

static void test_ping_pong_pair_starves_nobody(void)
{
    channel = long_chan(1);
    other = long_chan(0);
    fan_out(2, bounce);
    for (int i = 0; i < 3; i++) {
        gmp_yield();
        CHECK_OK(gmp_sleep(GMP_MILLISECOND));
    }
    CHECK_OK(gmp_chan_close(channel));
    CHECK_OK(gmp_chan_close(other));
}

static void test_select_performs_only_the_ready_case(void)
{
    long in = 0, out = 9;

    channel = long_chan(1);
    other = long_chan(0);

    gmp_case cases[] = {
        {.chan = NULL, .op = GMP_RECV},
        {.chan = other, .op = GMP_SEND, .elem = &out},
        {.chan = channel, .op = GMP_SEND, .elem = &out},
        {.chan = channel, .op = GMP_RECV, .elem = &in},
        {.chan = other, .op = GMP_RECV, .elem = &in},
    };
    CHECK_EQ(gmp_select(cases, 5, GMP_FOREVER), 2);
    CHECK_EQ(gmp_select(cases, 5, 0), 3);
    CHECK(in == 9 && !cases[3].closed);
    CHECK_EQ(gmp_select(cases, 2, 0), -ETIMEDOUT);
    CHECK_EQ(gmp_select(cases + 3, 2, SOON), -ETIMEDOUT);
    CHECK_EQ(gmp_select(cases, 0, SOON), -ETIMEDOUT);

    CHECK_OK(gmp_chan_close(other));
    CHECK(gmp_select(cases, 2, GMP_FOREVER) == 1 && cases[1].closed);
    CHECK(gmp_select(cases + 3, 2, GMP_FOREVER) == 1 && cases[4].closed);
}

static void test_select_does_not_meet_itself(void)
{
    channel = long_chan(0);

    gmp_case cases[] = {{.chan = channel, .op = GMP_SEND, .elem = &(long){0}},
                        {.chan = channel, .op = GMP_RECV}};
    CHECK_EQ(gmp_select(cases, 2, SOON), -ETIMEDOUT);
}

static void test_select_favours_no_ready_case(void)
{
    long chosen[4] = {0};

    channel = long_chan(0);
    CHECK_OK(gmp_chan_close(channel));

    /* A gap of cases that are never ready must not favour the one after it. */
    gmp_case cases[12] = {0};
    for (int i = 0; i < 12; i++)
        cases[i] = (gmp_case){.chan = i < 4 ? channel : NULL, .op = GMP_RECV};
    for (int i = 0; i < 8000; i++) {
        int index = gmp_select(cases, 12, GMP_FOREVER);

        CHECK(index >= 0 && index < 4);
        chosen[index]++;
    }
    for (int i = 0; i < 4; i++)
        CHECK_IS(chosen[i], >, 1600);
}

enum { WIDE = 300 };
static gmp_case wide[WIDE];

static void send_on_each(long i)
{
    for (i = 0; i < WIDE; i++)
        CHECK_OK(gmp_chan_send(wide[i].chan, &i));
}

static void test_select_takes_hundreds_of_cases(void)
{
    long value;

    for (int i = 0; i < WIDE; i++)
        wide[i] = (gmp_case){.chan = long_chan(0), .op = GMP_RECV, .elem = &value};
    fan_out(1, send_on_each);
    for (int i = 0; i < WIDE; i++) {
        CHECK_EQ(gmp_select(wide, WIDE, GMP_FOREVER), i);
        CHECK_EQ(value, i);
    }
    join();
    for (int i = 0; i < WIDE; i++)
        gmp_chan_free(wide[i].chan);
}

static void select_until_closed(long i)
{
    gmp_case cases[] = {{.chan = other, .op = GMP_RECV}, {.chan = channel, .op = GMP_SEND, .elem = &i}};

    CHECK(gmp_select(cases, 2, gmp_now() + HOUR) == 1 && cases[1].closed);
}

static void test_close_wakes_a_select_and_withdraws_its_other_cases(void)
{
    channel = long_chan(0);
    other = long_chan(0);
    fan_out(5, select_until_closed);
    await_waiting(5);
    CHECK_OK(gmp_chan_close(channel));
    join();
    CHECK_EQ(gmp_chan_send_until(other, &(long){0}, 0), -ETIMEDOUT);
}

static void test_after_delivers_the_time_once(void)
{
    int64_t due = SOON, when;

    channel = gmp_after(2 * GMP_MILLISECOND);
    other = gmp_after(HOUR);

    gmp_case cases[] = {{.chan = other, .op = GMP_RECV}, {.chan = channel, .op = GMP_RECV, .elem = &when}};
    CHECK_EQ(gmp_select(cases, 2, GMP_FOREVER), 1);
    CHECK(when >= due && when <= gmp_now());
    CHECK_EQ(gmp_select(cases, 2, SOON), -ETIMEDOUT);
}

static void test_ticker_drops_ticks_that_nobody_takes(void)
{
    int64_t start = gmp_now(), when;

    channel = gmp_ticker(GMP_MILLISECOND);
    CHECK_OK(gmp_sleep(10 * GMP_MILLISECOND));
    CHECK_IS(gmp_chan_len(channel), <=, 1);
    for (int64_t tick = 1; tick <= 5; tick++) {
        CHECK_OK(gmp_chan_recv(channel, &when));
        CHECK_IS(when - start, >=, tick * GMP_MILLISECOND);
    }
    CHECK(!gmp_ticker(0) && errno == EINVAL);
}

static void free_timers_as_they_fire(long i)
{
    for (long round = 0; round < shrunk(200); round++) {
        gmp_chan *timer = (i % 2 ? gmp_ticker : gmp_after)(20 * GMP_MICROSECOND);

        CHECK(timer);
        CHECK_OK(gmp_sleep(round % 40 * GMP_MICROSECOND));
        gmp_chan_free(timer);
    }
}

static void test_freeing_stops_a_timer_even_as_it_fires(void)
{
    fan_out(20, free_timers_as_they_fire);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(test_values_arrive_in_order_at_any_capacity),
        SCENARIO(test_elements_of_any_size_are_copied_exactly),
        SCENARIO(test_impossibly_large_channel_is_refused),
        CHANNEL_SCENARIO(test_full_or_empty_channel_times_out_and_moves_nothing),
        CHANNEL_SCENARIO(test_closed_channel_drains_and_then_refuses),
        CHANNEL_SCENARIO(test_close_wakes_every_sender_and_receiver),
        CHANNEL_SCENARIO(test_waiting_senders_are_served_in_order),
        SCENARIO(test_channel_may_be_freed_once_its_send_is_received),
        CHANNEL_SCENARIO(test_ping_pong_pair_starves_nobody),
        CHANNEL_SCENARIO(test_select_performs_only_the_ready_case),
        CHANNEL_SCENARIO(test_select_does_not_meet_itself),
        CHANNEL_SCENARIO(test_select_favours_no_ready_case),
        SCENARIO(test_select_takes_hundreds_of_cases),
        CHANNEL_SCENARIO(test_close_wakes_a_select_and_withdraws_its_other_cases),
        CHANNEL_SCENARIO(test_after_delivers_the_time_once),
        CHANNEL_SCENARIO(test_ticker_drops_ticks_that_nobody_takes),
        SCENARIO(test_freeing_stops_a_timer_even_as_it_fires),
    };

    return RUN_SCENARIOS(tests, argc, argv);
}
