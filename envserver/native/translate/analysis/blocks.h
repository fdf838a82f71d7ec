/* The block table: where the translated code for each place in the program starts. */
#ifndef ENVSERVER_BLOCKS_H
#define ENVSERVER_BLOCKS_H

#include "../../chips/cartridge.h"
#include "ir.h"

/* A row has an entry for every program counter, and is allocated when it is first needed. */
typedef struct {
    uint32_t *rows[2][MOST_MAPPINGS]; /* by overtime, then by mapping */
} BlockTable;

/* The key's row, or NULL when out of memory. */
uint32_t *block_row(BlockTable *table, BlockKey key);
void block_table_free(BlockTable *table);

static inline uint32_t block_lookup(const BlockTable *table, BlockKey key) {
    assert(key.mapping < MOST_MAPPINGS);
    const uint32_t *row = table->rows[key.overtime][key.mapping];
    return row ? row[key.pc] : NO_BLOCK;
}

static inline bool block_exists(const BlockTable *table, BlockKey key) {
    return block_lookup(table, key) >= FIRST_BLOCK_OFFSET;
}

/* Asks for a block to start at `key` when a trace gets there. */
void block_request(BlockTable *table, BlockKey key);

/* The key's row must have been allocated. */
void block_record(BlockTable *table, BlockKey key, uint32_t offset);

#endif
