/* A program in the common subset of C and C++ that uses both libraries whose names begin with gmp_. */
#include <errno.h>
#include <stdio.h>

#include <gmp.h>
#include <gmpd/inspect.h>
#include <gmpd/plugin.h>
#include <gmpd/sched.h>

static void print_power(void *arg)
{
    mpz_t power;

    (void)arg;
    errno = 64;
    gmp_yield();
    mpz_init(power);
    mpz_ui_pow_ui(power, 2, (unsigned long)errno);
    gmp_printf("%Zd\n", power);
    mpz_clear(power);
}

int main(void)
{
    return gmp_run(NULL, print_power, NULL) != 0;
}
