/* A circular list of nodes that are embedded in their owners. A lone node points at itself. */
#ifndef JM_LIST_H
#define JM_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct jm_list {
    struct jm_list *next, *previous;
} jm_list;

#define JM_EMPTY_LIST(list)                                                                        \
    {                                                                                              \
        &(list), &(list)                                                                           \
    }
#define JM_OWNER(node, type, field) ((type *)((char *)(node)-offsetof(type, field)))

static inline void jm_list_init(jm_list *list)
{
    list->next = list->previous = list;
}

static inline bool jm_list_is_empty(const jm_list *list)
{
    return list->next == list;
}

/* Puts node first. */
static inline void jm_list_push(jm_list *list, jm_list *node)
{
    *node = (jm_list){list->next, list};
    list->next->previous = node;
    list->next = node;
}

static inline void jm_list_remove(jm_list *node)
{
    node->next->previous = node->previous;
    node->previous->next = node->next;
    jm_list_init(node);
}

#endif
