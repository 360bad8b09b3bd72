/*
 * A flood takes a notice to all ranks of a team over few links: each passes it on to its neighbours
 * in a fixed graph. A tree would not do, since ranks that are outside MPI or dead pass nothing on.
 */
#ifndef ZS_ENGINE_NET_FLOOD_H
#define ZS_ENGINE_NET_FLOOD_H

#include "engine/net/endpoints.h"

/* Of a notice and its members, which follow it: a bit for each rank of the job. */
static inline size_t zs_flood_bytes(const zs_engine_t *engine)
{
    return sizeof(zs_notice_t) + zs_divide_up((size_t)engine->settings.world_size, 8);
}

static inline void zs_flood_add_member(zs_notice_t *notice, int world_rank)
{
    ((uint8_t *)(notice + 1))[world_rank / 8] |= 1 << world_rank % 8;
}

static inline bool zs_flood_has_member(const zs_notice_t *notice, int world_rank)
{
    return ((const uint8_t *)(notice + 1))[world_rank / 8] >> world_rank % 8 & 1;
}

/* For one on the stack, with `more` bytes after its members: memory may have run out. */
static inline size_t zs_flood_room(const zs_engine_t *engine, size_t more)
{
    return zs_divide_up(zs_flood_bytes(engine) + more, sizeof(zs_notice_t));
}

/* Makes the team's ranks the members. */
void zs_flood_address(zs_notice_t *notice, const zs_team_t *team);
/* Fills in the sender and the sequence. */
void zs_flood_begin(zs_engine_t *engine, zs_notice_t *notice, size_t bytes);
void zs_flood_pass_on(zs_engine_t *engine, zs_notice_t *notice, size_t bytes);

/* These need the notices' lock. */
typedef enum { ZS_FLOOD_SEEN, ZS_FLOOD_OVERTAKEN, ZS_FLOOD_LATEST } zs_flood_age_t;

/* Among its sender's floods. From now on it counts as seen. */
zs_flood_age_t zs_flood_note(zs_engine_t *engine, const zs_notice_t *notice);
/* Sends a notice one link nearer to its `receiver`, back the way that rank's last question came. */
void zs_flood_pass_back(zs_engine_t *engine, zs_notice_t *notice, size_t bytes);

#endif
