#include "wire/hdf5/btree.h"

enum { ANY_LEVEL = -1, MOST_DEPTH = 64 };
// The bytes of a node of version 2 that are its signature, version, kind and checksum.
enum { NODE_OVERHEAD = 10 };

typedef struct {
    Hdf5File *file;
    unsigned kind;
    size_t record_size;
    Hdf5Records records;
    // In version 2, a pointer to a child is its address, its number of records, and the number in
    // all of its subtree. The size of that last field depends on the child's depth.
    size_t count_size, total_sizes[MOST_DEPTH];
} Tree;

static void take_record(Tree *tree, Cursor *cursor) {
    hdf5_spend(tree->file, sizeof(Bytes));
    PUSH(tree->file->scratch, tree->records, cursor_take(cursor, tree->record_size));
}

// Levels count down to the leaves and fit a byte, which bounds the recursion.
static void read_old_node(Tree *tree, uint64_t address, int expected_level) {
    Hdf5File *file = tree->file;
    Cursor node = hdf5_begin_block(file, address, "TREE");
    hdf5_require(file, cursor_take_number(&node, 1) == tree->kind);
    int level = (int)cursor_take_number(&node, 1);
    hdf5_require(file, expected_level == ANY_LEVEL || level == expected_level);
    uint64_t count = cursor_take_number(&node, 2);
    cursor_take(&node, 2 * file->address_size); // its siblings
    Cursor entries = hdf5_cursor(file, cursor_take(&node, count * tree->record_size));
    hdf5_end_block(file, address, &node);
    while (entries.rest.size) {
        if (level) {
            cursor_take(&entries, tree->record_size - file->address_size);
            read_old_node(tree, hdf5_take_address(file, &entries), level - 1);
        } else {
            take_record(tree, &entries);
        }
    }
}

Hdf5Records hdf5_old_tree_records(Hdf5File *file, uint64_t address, Hdf5OldTree kind,
                                  size_t key_size) {
    Tree tree = {file, kind, key_size + file->address_size};
    read_old_node(&tree, address, ANY_LEVEL);
    return tree.records;
}

static Cursor begin_block(const Tree *tree, uint64_t address, const char *signature) {
    Cursor block = hdf5_begin_block(tree->file, address, signature);
    hdf5_take_version(tree->file, &block, "B-tree", 0, 0);
    cursor_require(&block, cursor_take_number(&block, 1) == tree->kind);
    return block;
}

static size_t pointer_size(const Tree *tree, size_t depth) {
    return depth ? tree->file->address_size + tree->count_size + tree->total_sizes[depth - 1] : 0;
}

// The fields of a pointer are just large enough for a tree whose nodes are all full.
static void size_pointers(Tree *tree, uint64_t node_size, size_t depth) {
    uint64_t total = 0;
    for (size_t level = 0; level < depth; level++) {
        size_t pointer = pointer_size(tree, level);
        hdf5_require(tree->file, node_size >= NODE_OVERHEAD + pointer);
        uint64_t most = (node_size - NODE_OVERHEAD - pointer) / (tree->record_size + pointer);
        total = (most + 1) * total + most;
        if (level)
            tree->total_sizes[level] = hdf5_field_size(total);
        else
            tree->count_size = hdf5_field_size(most);
    }
}

static void read_node(Tree *tree, uint64_t address, uint64_t count, size_t depth) {
    Hdf5File *file = tree->file;
    Cursor node = begin_block(tree, address, depth ? "BTIN" : "BTLF");
    Cursor records = hdf5_cursor(file, cursor_take(&node, count * tree->record_size));
    Cursor children =
        hdf5_cursor(file, cursor_take(&node, (count + 1) * pointer_size(tree, depth)));
    hdf5_end_checked_block(file, address, &node);
    for (uint64_t i = 0; i <= count; i++) {
        if (depth) {
            uint64_t child = hdf5_take_address(file, &children);
            read_node(tree, child, cursor_take_number(&children, tree->count_size), depth - 1);
            cursor_take(&children, tree->total_sizes[depth - 1]);
        }
        if (i < count)
            take_record(tree, &records);
    }
}

Hdf5Records hdf5_tree_records(Hdf5File *file, uint64_t address, Hdf5Tree kind) {
    Tree tree = {file, kind};
    Cursor header = begin_block(&tree, address, "BTHD");
    uint64_t node_size = cursor_take_number(&header, 4);
    tree.record_size = (size_t)cursor_take_number(&header, 2);
    size_t depth = (size_t)cursor_take_number(&header, 2);
    cursor_take(&header, 2); // when nodes are split and merged
    uint64_t root = hdf5_take_address(file, &header);
    uint64_t count = cursor_take_number(&header, 2);
    uint64_t total = hdf5_take_length(file, &header);
    hdf5_end_checked_block(file, address, &header);

    hdf5_require(file, tree.record_size && depth <= MOST_DEPTH);
    size_pointers(&tree, node_size, depth);
    if (root != HDF5_UNDEFINED)
        read_node(&tree, root, count, depth);
    hdf5_require(file, tree.records.count == total);
    return tree.records;
}
