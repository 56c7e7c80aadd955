/* A treap. Priorities are a hash of the key, so its depth is logarithmic in any order of use. */
#include "base/tree.h"

#include <stddef.h>

static uint64_t node_priority(const jm_node *node)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    uint64_t hash = node->key * golden_ratio;
    return (hash ^ hash >> 32) * golden_ratio;
}

void jm_tree_insert(jm_node **root, jm_node *node)
{
    uint64_t rank = node_priority(node);
    while (*root && node_priority(*root) > rank)
        root = &(*root)->child[node->key > (*root)->key];

    /* The subtree that node displaces is split between its two sides. */
    jm_node **ends[2] = {&node->child[0], &node->child[1]};
    for (jm_node *rest = *root; rest;) {
        int side = rest->key > node->key;
        *ends[side] = rest;
        ends[side] = &rest->child[!side];
        rest = rest->child[!side];
    }
    *ends[0] = *ends[1] = NULL;
    *root = node;
}

void jm_tree_remove(jm_node **root, const jm_node *node)
{
    while (*root != node)
        root = &(*root)->child[node->key > (*root)->key];

    /* Its two sides are merged into its place. */
    jm_node *sides[2] = {node->child[0], node->child[1]};
    while (sides[0] && sides[1]) {
        int side = node_priority(sides[1]) > node_priority(sides[0]);
        *root = sides[side];
        root = &sides[side]->child[!side];
        sides[side] = *root;
    }
    *root = sides[0] ? sides[0] : sides[1];
}

jm_node *jm_tree_floor(jm_node *root, uintptr_t key)
{
    jm_node *best = NULL;
    while (root) {
        if (root->key <= key)
            best = root;
        root = root->child[root->key <= key];
    }
    return best;
}
