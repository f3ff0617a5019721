/* exposition.h: Prometheus's text format. Names are given without their prefix, gmpd_. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Names and values in turn. A value may be any bytes. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Comes once, before a metric's samples. */
void expose_family(FILE *out, const char *name, const char *type, const char *help);
/* `labels` may be NULL. */
void expose_sample(FILE *out, const char *name, const char *const *labels, double value);

/* A family of one sample. It is a counter if its name ends in _total, and otherwise a gauge. */
void expose_one(FILE *out, const char *name, const char *help, double value);

/* counts[i] is of the values up to bounds[i] and in no lower bucket; one more count takes the rest. */
void expose_histogram(FILE *out, const char *name, const char *const *labels, const double *bounds,
                      size_t bound_count, const uint64_t *counts, double sum);
