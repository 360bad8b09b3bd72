/* component/ompi/ is what Open MPI calls. This is how processes learn of each other through it. */
#ifndef ZS_COMPONENT_OMPI_WIREUP_H
#define ZS_COMPONENT_OMPI_WIREUP_H

#include "component/base/process.h"
#include "ucx_tl/ucx_tl.h"

/* What each process has published: see directory.c. `sees` is about calls of zero elements. */
void zs_directory_publish(const zs_presence_t *presence, bool sees);
/* For each new communicator, before any process is looked up. False without memory. */
bool zs_directory_open(void);
void zs_directory_close(void);
void zs_directory_find(int world_rank, zs_process_t *process);
bool zs_directory_local(int index, zs_process_t *process);
/* All processes call this as they start. False under a launcher without PMIx. */
bool zs_directory_swap_interfaces(const zs_interfaces_t *own);
bool zs_directory_find_interfaces(int world_rank, zs_interfaces_t *interfaces);
/* Whether what is published after Open MPI's own exchange reaches the others. */
bool zs_directory_takes_additions(void);
void zs_directory_publish_address(const void *address, size_t bytes);
void *zs_directory_find_address(int world_rank);

/* An allgather among a communicator's ranks, for the engine's zs_runtime_t. */
void *zs_exchange_start(void *comm, const zs_exchange_t *what);
zs_exchange_state_t zs_exchange_test(void *pending);
int zs_exchange_awaited(void *pending);

#endif
