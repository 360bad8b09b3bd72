/* The ports on which UCX's TCP listens, for hosts whose firewall opens only some. */
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ucx_tl/internal.h"

static bool is_free(int port)
{
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (probe < 0) {
        return false;
    }
    bool binds = bind(probe, (const struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    return binds;
}

/* UCX would look for a free port for ever. */
void zs_tl_keep_to_ports(zs_tl_t *tl, int first, int last, int processes)
{
    int lacking = processes * (int)(tl->interfaces.count + 1);

    for (int port = first; port <= last && lacking > 0; port++) {
        lacking -= is_free(port);
    }
    if (lacking == 0) {
        (void)snprintf(tl->ports, sizeof tl->ports, "%d-%d", first, last);
    }
}
