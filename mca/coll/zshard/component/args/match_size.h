/*
 * component/args/ reads MPI's arguments. Open MPI's MPI_Type_match_size gives only Fortran's types,
 * and so a quad for the size of a long double. Here a caller in C gets C's type. Fortran's binding
 * does not come through that function, and so keeps its own.
 */
#ifndef ZS_COMPONENT_ARGS_MATCH_SIZE_H
#define ZS_COMPONENT_ARGS_MATCH_SIZE_H

void zs_match_size_open(void);
void zs_match_size_close(void);
/* Before a reduction of quads. Says once if they may be a C program's long doubles after all. */
void zs_match_size_note_quads(void);

#endif
