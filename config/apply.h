/* apply.h: gives a YAML tree its meaning. */
#pragma once

#include "config/document.h"
#include "config/value.h"

enum { CONFIG_MAX_ENTRIES = 1000 }; /* in one section, and settings of one plugin */

int config_apply_presets(const struct value_context *context, const struct setting *table, void *record);
int config_apply_document(const struct value_context *context, const struct node *root,
                          struct config *config);
