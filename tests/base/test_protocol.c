#include "base/protocol.h"
#include "tests/support/support.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *line_for(const char *data, size_t size)
{
    AUTO_BUFFER struct buffer line = {0};
    json_auto_t *message = json_pack("{so}", "v", protocol_bytes(data, size));

    protocol_write(&line, message);
    return test_format("%s", buffer_string(&line));
}

static void test_text_is_a_string_and_other_bytes_are_base64(void **state)
{
    (void)state;
    assert_string_equal(line_for("", 0), "{\"v\":\"\"}\n");
    assert_string_equal(line_for("\xc3\xa9\n", 3), "{\"v\":\"\xc3\xa9\\n\"}\n");
    assert_string_equal(line_for("\xff", 1), "{\"v\":{\"base64\":\"/w==\"}}\n");
    assert_string_equal(line_for("a\0", 2), "{\"v\":{\"base64\":\"YQA=\"}}\n");
    assert_string_equal(line_for("\xfb\xef\xbe", 3), "{\"v\":{\"base64\":\"++++\"}}\n");
}

static void test_any_bytes_survive_however_the_line_is_split(void **state)
{
    struct protocol_reader reader = {.limited = true};
    unsigned seed = 3;

    (void)state;
    for (int round = 0; round < 3000; round++) {
        char data[40];
        size_t size = rand_r(&seed) % sizeof data;
        for (size_t i = 0; i < size; i++)
            data[i] = (char)(round % 2 ? rand_r(&seed) : 1 + rand_r(&seed) % 127);

        json_auto_t *message = NULL;
        struct error error;
        for (const char *rest = line_for(data, size); *rest;) {
            size_t piece = 1 + rand_r(&seed) % strlen(rest);
            buffer_append(&reader.input, rest, piece);
            rest += piece;
            assert_int_equal(protocol_read(&reader, &message, &error) > 0, *rest == '\0');
        }
        AUTO_BUFFER struct buffer decoded = {0};
        assert_int_equal(protocol_get_bytes(json_object_get(message, "v"), &decoded), 0);
        assert_int_equal(decoded.size, size);
        assert_memory_equal(buffer_string(&decoded), data, size);
    }
    buffer_free(&reader.input);
}

static void test_malformed_bytes_are_refused(void **state)
{
    static const char *const values[] = {"1",
                                         "[]",
                                         "{}",
                                         "{\"base64\":1}",
                                         "{\"base64\":\"A\"}",
                                         "{\"base64\":\"A=AA\"}",
                                         "{\"base64\":\"AA A\"}",
                                         "{\"base64\":\"AAAA\",\"more\":1}"};

    (void)state;
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++) {
        AUTO_BUFFER struct buffer out = {0};
        json_auto_t *value = json_loads(values[i], JSON_DECODE_ANY, NULL);
        assert_non_null(value);
        assert_int_equal(protocol_get_bytes(value, &out), -EINVAL);
        assert_int_equal(out.size, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_is_a_string_and_other_bytes_are_base64),
        cmocka_unit_test(test_any_bytes_survive_however_the_line_is_split),
        cmocka_unit_test(test_malformed_bytes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
