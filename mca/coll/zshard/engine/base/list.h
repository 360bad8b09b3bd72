/* This is its intrusive, circular list. */
#ifndef ZS_ENGINE_BASE_LIST_H
#define ZS_ENGINE_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* A list's head, or a member's link. A link on no list points to itself. */
typedef struct zs_list {
    struct zs_list *next, *previous;
} zs_list_t;

#define ZS_CONTAINER(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

/* The body may remove `link`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ZS_LIST_EACH(link, list)                                                                   \
    for (zs_list_t *link = (list)->next, *link##_next = link->next; link != (list);                \
         link = link##_next, link##_next = link->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void zs_list_init(zs_list_t *list)
{
    list->next = list->previous = list;
}

static inline bool zs_list_is_empty(const zs_list_t *list)
{
    return list->next == list;
}

/* The analyzer cannot follow a loop that starts a table of lists. */
/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.CallAndMessage) */

/* Puts `link` before `place`; before the head is the end. */
static inline void zs_list_append(zs_list_t *place, zs_list_t *link)
{
    link->next = place;
    link->previous = place->previous;
    place->previous->next = link;
    place->previous = link;
}

static inline void zs_list_prepend(zs_list_t *list, zs_list_t *link)
{
    zs_list_append(list->next, link);
}

/* NOLINTEND(clang-analyzer-core.uninitialized.Assign,clang-analyzer-core.CallAndMessage) */

static inline void zs_list_remove(zs_list_t *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    zs_list_init(link);
}

/* The first member, removed, or NULL. */
static inline zs_list_t *zs_list_pop(zs_list_t *list)
{
    zs_list_t *first = list->next;

    if (first == list) {
        return NULL;
    }
    list->next = first->next;
    first->next->previous = list;
    zs_list_init(first);
    return first;
}

/* Moves all of `from` to the front of `to`. */
static inline void zs_list_splice(zs_list_t *to, zs_list_t *from)
{
    if (!zs_list_is_empty(from)) {
        from->previous->next = to->next;
        to->next->previous = from->previous;
        to->next = from->next;
        to->next->previous = to;
        zs_list_init(from);
    }
}

#endif
