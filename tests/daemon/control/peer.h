/* peer.h: a raw client of the control socket. */
#pragma once

#include "base/protocol.h"
#include "tests/support/daemon.h"

#include <ev.h>

#define AUTO_PEER __attribute__((cleanup(peer_close)))

struct peer {
    struct ev_loop *server; /* turned while waiting, if the server is in this process; or NULL */
    struct protocol_reader reader;
    int fd;
    bool ended;
};

struct peer peer_connect(const char *path, struct ev_loop *server);
void peer_close(struct peer *peer);

/* Sends it all, unless the server closes the connection. */
void peer_send_bytes(struct peer *peer, const char *data, size_t size);

/* Sends a line, with every ' made a ". */
void peer_send(struct peer *peer, const char *line);

/* The next message, which lasts until exit; or NULL once the server has closed the connection. */
json_t *peer_receive(struct peer *peer);
json_t *peer_call(struct peer *peer, const char *line);

/* Sends copies of `line`, never reading, until the server has stopped taking them. Returns how many. */
size_t peer_flood(struct peer *peer, const char *line);

void assert_succeeded(json_t *reply);
void assert_refused(json_t *reply, const char *code, const char *cause);
