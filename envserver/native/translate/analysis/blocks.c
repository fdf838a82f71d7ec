#include "blocks.h"

#include <stdlib.h>

static_assert(MOST_MAPPINGS - 1 <= UINT16_MAX, "a BlockKey must hold any mapping");
static_assert(NO_BLOCK == 0, "a new row is all zeros");

uint32_t *block_row(BlockTable *table, BlockKey key) {
    assert(key.mapping < MOST_MAPPINGS);
    uint32_t **row = &table->rows[key.overtime][key.mapping];
    if (!*row)
        *row = calloc(UINT16_MAX + 1, sizeof **row);
    return *row;
}

void block_table_free(BlockTable *table) {
    for (int overtime = 0; overtime < 2; overtime++)
        for (int mapping = 0; mapping < MOST_MAPPINGS; mapping++)
            free(table->rows[overtime][mapping]);
}

void block_request(BlockTable *table, BlockKey key) {
    uint32_t *row = block_row(table, key);
    if (row && row[key.pc] == NO_BLOCK)
        row[key.pc] = BLOCK_REQUESTED;
}

void block_record(BlockTable *table, BlockKey key, uint32_t offset) {
    assert(offset >= FIRST_BLOCK_OFFSET && !block_exists(table, key));
    table->rows[key.overtime][key.mapping][key.pc] = offset;
}
