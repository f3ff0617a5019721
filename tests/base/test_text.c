#include "base/text.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

static const char *escaped(const char *text, enum text_mode mode)
{
    AUTO_BUFFER struct buffer out = {0};

    text_escape(&out, text, strlen(text), mode);
    return test_format("%s", buffer_string(&out));
}

static void test_ordinary_text_is_left_alone(void **state)
{
    (void)state;
    assert_string_equal(escaped("caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x98\x80 a\\b", TEXT_ONE_LINE),
                        "caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x98\x80 a\\b");
    assert_string_equal(escaped("a\n\tb\r", TEXT_MULTILINE), "a\n\tb\\r");
}

static void test_whatever_acts_on_a_terminal_is_escaped(void **state)
{
    static const char right_to_left_override[] = {'\xe2', '\x80', '\xae', 0};

    (void)state;
    assert_string_equal(escaped("\033[2J\a\177\n\t", TEXT_ONE_LINE), "\\x1b[2J\\x07\\x7f\\n\\t");
    assert_string_equal(escaped("\xc2\x9b", TEXT_ONE_LINE), "\\xc2\\x9b");
    assert_string_equal(escaped(right_to_left_override, TEXT_ONE_LINE), "\\xe2\\x80\\xae");
}

static void test_malformed_utf8_is_escaped(void **state)
{
    (void)state;
    assert_string_equal(escaped("\xff\x9b", TEXT_ONE_LINE), "\\xff\\x9b");
    assert_string_equal(escaped("\xc0\xaf", TEXT_ONE_LINE), "\\xc0\\xaf");
    assert_string_equal(escaped("\xed\xa0\x80", TEXT_ONE_LINE), "\\xed\\xa0\\x80");
    assert_string_equal(escaped("\xf4\x90\x80\x80", TEXT_ONE_LINE), "\\xf4\\x90\\x80\\x80");
    assert_string_equal(escaped("x\xe6\x97", TEXT_ONE_LINE), "x\\xe6\\x97");
}

static void test_bash_reads_quoted_words_back_exactly(void **state)
{
    static const char awkward[] = "ab1 '\"\\$`!*~#;\n\t\033\xc3\xa9\xff";
    AUTO_BUFFER struct buffer script = {0};
    AUTO_BUFFER struct buffer expected = {0};
    unsigned seed = 1;

    (void)state;
    buffer_append_string(&script, "printf '%s\\0'");
    for (int i = 0; i < 2000; i++) {
        char word[6] = "";
        for (int length = rand_r(&seed) % (int)sizeof word; length > 0; length--)
            word[length - 1] = awkward[rand_r(&seed) % (sizeof awkward - 1)];
        buffer_append_string(&script, " ");
        text_quote(&script, word, strlen(word));
        buffer_append(&expected, word, strlen(word) + 1);
    }
    struct test_result result = test_shell("%s", buffer_string(&script));
    assert_null(strpbrk(script.data, "\n\t\033\xff"));
    assert_int_equal(result.out_size, expected.size);
    assert_memory_equal(result.out, expected.data, expected.size);
}

static void test_buffer_used_as_a_queue_keeps_order_in_bounded_memory(void **state)
{
    AUTO_BUFFER struct buffer queue = {0};
    unsigned seed = 2;
    unsigned char added = 0, taken = 0;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        for (int count = rand_r(&seed) % 100; count > 0 && queue.size < 1000; count--, added++)
            buffer_append(&queue, &added, 1);
        for (int count = rand_r(&seed) % 90; count > 0 && queue.size > 0; count--, taken++) {
            assert_int_equal((unsigned char)queue.data[0], taken);
            buffer_consume(&queue, 1);
        }
    }
    assert_in_range(queue.capacity, 1000, 4096);
}

static void test_buffer_remembers_a_failed_addition(void **state)
{
    AUTO_BUFFER struct buffer buffer = {0};

    (void)state;
    buffer_printf(&buffer, "%500s", "x");
    assert_null(buffer_reserve(&buffer, SIZE_MAX));
    buffer_append_string(&buffer, "dropped");
    assert_true(buffer.failed);
    assert_int_equal(buffer.size, 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ordinary_text_is_left_alone),
        cmocka_unit_test(test_whatever_acts_on_a_terminal_is_escaped),
        cmocka_unit_test(test_malformed_utf8_is_escaped),
        cmocka_unit_test(test_bash_reads_quoted_words_back_exactly),
        cmocka_unit_test(test_buffer_used_as_a_queue_keeps_order_in_bounded_memory),
        cmocka_unit_test(test_buffer_remembers_a_failed_addition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
