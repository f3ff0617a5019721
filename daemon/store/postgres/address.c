/* address.c: from a URL and a password file to a connection, without either showing in a message. */
#include "daemon/store/postgres/internal.h"

#include <ctype.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int pg_explain(struct error *error, int code, const char *what, const char *message)
{
    char line[sizeof(error->message)];
    size_t size = 0;

    for (; *message && size < sizeof(line) - 1; message++) {
        if (!isspace((unsigned char)*message))
            line[size++] = *message;
        else if (message[1] && !isspace((unsigned char)message[1]))
            line[size++] = ' ';
    }
    return error_set(error, code, "%s: %.*s", what, (int)size, line);
}

/* An unescaped "@" or "/" in a password moves the rest of it into a part that libpq's messages quote. */
static bool holds_piece_of_password(const PQconninfoOption *option)
{
    if (!option->val)
        return false;
    if (strcmp(option->keyword, "port") == 0)
        return option->val[strspn(option->val, "0123456789,")] != '\0';
    return (strcmp(option->keyword, "host") == 0 || strcmp(option->keyword, "dbname") == 0) &&
           strchr(option->val, '@');
}

int pg_address_check(const char *url, struct error *error)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool sound = options != NULL;

    for (const PQconninfoOption *option = options; sound && option->keyword; option++)
        sound = !holds_piece_of_password(option);
    PQconninfoFree(options);
    if (sound)
        return 0;
    error_set(error, -EINVAL, "the store's URL is not one that libpq understands");
    error_hint(error, "Write postgresql://USER@HOST:PORT/DATABASE?OPTION=VALUE, percent-encode special "
                      "characters, and put the password in store_password_file.");
    return -EINVAL;
}

/* The first line. It is read for every connection, so that a password can be changed without a restart. */
static int read_password(const char *path, char **ret_password, struct error *error)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    char line[4096] = "";

    if (!file || (!fgets(line, sizeof(line), file) && ferror(file)))
        return error_set(error, -errno, "could not read store_password_file \"%s\": %m", path);
    line[strcspn(line, "\r\n")] = '\0';

    size_t mark = strlen(BYTE_ORDER_MARK);
    *ret_password = strdup(strncmp(line, BYTE_ORDER_MARK, mark) == 0 ? line + mark : line);
    return *ret_password ? 0 : error_set(error, -ENOMEM, "out of memory");
}

bool pg_address_answers(const struct pg_address *address)
{
    return PQpingParams((const char *[]){"connect_timeout", "dbname", NULL},
                        (const char *[]){"2", address->url, NULL}, true) == PQPING_OK;
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

int pg_address_connect(const struct pg_address *address, PGconn **ret_connection, struct error *error)
{
    AUTO_FREE char *password = NULL;

    if (address->password_file)
        TRY(read_password(address->password_file, &password, error));

    /* The URL overrides what comes before it. */
    const char *const settings[][2] = {
        {"fallback_application_name", "gmpd"},
        {"connect_timeout", "5"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "2"},
        {"tcp_user_timeout", "10000"},
        {"target_session_attrs", "read-write"},
        {"dbname", address->url},
        {"password", password},
    };
    const char *keywords[ARRAY_SIZE(settings) + 1] = {0}, *values[ARRAY_SIZE(settings) + 1] = {0};

    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }

    PGconn *connection = PQconnectdbParams(keywords, values, true);
    if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, true) != 0) {
        pg_explain(error, -ENOTCONN, "could not connect to PostgreSQL", PQerrorMessage(connection));
        if (PQconnectionNeedsPassword(connection))
            error_hint(error, "Give the password in store_password_file or PGPASSWORD.");
        PQfinish(connection);
        return -ENOTCONN;
    }
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    *ret_connection = connection;
    return 0;
}
