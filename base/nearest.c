#include "base/nearest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_WORD 63

static int fold(char c)
{
    return c == '-' ? '_' : tolower((unsigned char)c);
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            int least = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
            least = MIN(least, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)least;
        }
    }
    return cost[a_length][b_length];
}

void nearest_offer(struct nearest *search, const char *name)
{
    size_t typed_length = strlen(search->typed);
    size_t name_length = strlen(name);
    if (typed_length > LONGEST_WORD || name_length > LONGEST_WORD)
        return;

    size_t distance = edit_distance(search->typed, typed_length, name, name_length);
    size_t allowed = (MAX(typed_length, name_length) + 2) / 3;
    int overlaps = MIN(typed_length, name_length) >= 4 &&
                   (strcasestr(name, search->typed) || strcasestr(search->typed, name));
    if ((distance <= allowed || overlaps) && (!search->best || distance < search->distance)) {
        search->best = name;
        search->distance = distance;
    }
}
