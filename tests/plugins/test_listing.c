#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "plugins/tree/listing.h"
#include "tests/support/support.h"

static void test_directory_beyond_the_budget_is_listed_whole_and_in_order(void **state)
{
    enum { FILES = 1500, BUDGET = 4096 };
    const char *directory = test_scratch_dir();
    struct listing listing = {0};
    int seen = 0;

    (void)state;
    for (int i = 0; i < FILES; i++)
        close(creat(test_format("%s/%04d", directory, i * 7 % FILES), 0600));
    do {
        assert_int_equal(listing_read_next(&listing, AT_FDCWD, directory, BUDGET), 0);
        assert_in_range(listing.bytes, 1, BUDGET);
        for (size_t i = 0; i < listing.count; i++)
            assert_string_equal(listing.names[i], test_format("%04d", seen++));
    } while (listing.more);
    assert_int_equal(seen, FILES);
    listing_clear(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_directory_beyond_the_budget_is_listed_whole_and_in_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
