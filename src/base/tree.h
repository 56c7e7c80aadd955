/* A search tree of nodes that are embedded in their owners, ordered by distinct addresses. */
#ifndef JM_TREE_H
#define JM_TREE_H

#include <stddef.h>
#include <stdint.h>

typedef struct jm_node {
    uintptr_t key;
    struct jm_node *child[2]; /* lower, higher */
} jm_node;

/* An empty tree is a NULL root. */
void jm_tree_insert(jm_node **root, jm_node *node);
void jm_tree_remove(jm_node **root, const jm_node *node);

/* The node with the highest key that is not above key, or NULL. */
jm_node *jm_tree_floor(jm_node *root, uintptr_t key);

/* The node with that key, or NULL. */
static inline jm_node *jm_tree_find(jm_node *root, uintptr_t key)
{
    jm_node *node = jm_tree_floor(root, key);
    return node && node->key == key ? node : NULL;
}

#endif
