/* activation.h: the control socket, when the service manager holds it so that clients wait out a restart. */
#pragma once

#include "base/error.h"

/* Returns 1 and the listening socket, non-blocking and close-on-exec; 0 if none was passed; or a negative
 * errno if what was passed is not one listening Unix stream socket. Its path belongs to the manager: never
 * unlink it, and never shutdown() the socket. Edits the environment, so call it before starting threads. */
int activation_take_socket(int *ret_fd, struct error *error);
