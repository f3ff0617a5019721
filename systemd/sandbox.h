/* sandbox.h: recognises failures that the unit's file system sandbox caused, and says how to allow the path.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* `text` is a path, a failed job's argument or the end of its error output. If it names a path that the unit
 * hides, or reports a file system that the unit made read-only, sets error->hint and returns true. Outside
 * a sandboxed unit it returns false at once. */
bool sandbox_hint(const char *text, struct error *error);
