/* paths.h: where gmpd keeps things when nobody says: the system's directories for root, XDG's for others.
 *
 * Each call returns a string that the caller frees, or NULL when there is no such place or no memory.
 */
#pragma once

#define SYSTEM_CONFIG_FILE "/etc/gmpd/gmpd.yaml"

char *path_default_config_file(void);
char *path_default_state_dir(void);

/* `relative` under the prefix that this program is installed in, such as path_installed("lib/gmpd"). */
char *path_installed(const char *relative);

/* "BASE/PATH", or PATH if that is absolute. */
char *path_join(const char *base, const char *path);
