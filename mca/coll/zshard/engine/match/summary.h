/*
 * A summary is what the headers of a run of hosts come to. The hosts' first ranks join theirs by
 * recursive doubling, in a pattern that no argument of the call affects, until each has the summary
 * of all: the outcome.
 */
#ifndef ZS_ENGINE_MATCH_SUMMARY_H
#define ZS_ENGINE_MATCH_SUMMARY_H

#include "engine/state/match.h"

/* Changes with this struct or the protocol. */
#define ZS_SUMMARY_MAGIC UINT32_C(0x7a730003)

enum {
    ZS_SUMMARY_RETRY = 1 << 0,       /* by some rank; nothing else counts then */
    ZS_SUMMARY_ORDERED = 1 << 1,     /* the operation is not commutative */
    ZS_SUMMARY_REPEATS = 1 << 2,     /* some rank does */
    ZS_SUMMARY_SAME_OUTPUT = 1 << 3, /* all do, and their outputs hold the same */
    ZS_SUMMARY_CLOSING = 1 << 4,     /* some rank needs that round */
    ZS_SUMMARY_ALL_FLAGS = (1 << 5) - 1
};

/* Its data follows: after a mismatch each rank's signature, by host, or else a small call's. */
typedef struct zs_summary {
    _Alignas(16) uint32_t magic;
    uint16_t flags;
    uint16_t status; /* a zs_status_t */
    uint64_t data_bytes;
    zs_signature_t signature; /* of the first rank */
    uint64_t root_bytes;      /* 0 until a broadcast's root is among the hosts */
    uint64_t largest_bytes;
    uint64_t chunk_bytes; /* the least, and 0 if some rank has none */
    zs_retry_request_t retry_request;
    zs_digest_t inputs, output;
    /* These two are about the link, and the sender sets them: see agreement.c. */
    uint64_t bytes_read, wants_receipt;
} zs_summary_t;

static inline char *zs_summary_data(const zs_summary_t *summary)
{
    return (char *)(summary + 1);
}

static inline size_t zs_summary_bytes(const zs_summary_t *summary)
{
    return sizeof *summary + summary->data_bytes;
}

/* All three that return one do so from malloc, and NULL without memory. */
/* This host's, from the call's match, whose inputs are open. */
zs_summary_t *zs_summary_of_host(zs_call_t *call);
zs_summary_t *zs_summary_join(const zs_call_t *call, const zs_summary_t *low,
                              zs_run_of_hosts_t low_run, const zs_summary_t *high,
                              zs_run_of_hosts_t high_run);
/* The most that any can take on the wire. */
size_t zs_summary_most_bytes(const zs_team_t *team);
/* Whether bytes from the wire are a summary of that run, safe in every length and number. */
bool zs_summary_is_sound(const zs_call_t *call, const void *bytes, size_t length,
                         zs_run_of_hosts_t run);
/* Words an outcome's mismatch, which rank 0 prints. */
void zs_summary_tell(const zs_call_t *call, const zs_summary_t *outcome, const char *data);

#endif
