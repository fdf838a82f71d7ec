/* Inside the translator. A trace is a run of instructions being translated, one after another.
 *
 * Cycles, the instruction count and the end of the log are added up as a trace goes, and brought
 * into their registers only where control can leave. Rare cases go out of line, in the cold code.
 */
#ifndef ENVSERVER_TRACE_H
#define ENVSERVER_TRACE_H

#include "../chips/opcodes.h"
#include "translator.h"
#include "x64.h"

/* Where translated code keeps things. RAX, RCX, RDX, RSI and RDI are for scratch. */
static const Register BOARD = RBX, LOG_END = R12, INSTRUCTIONS_LEFT = R10, VIEW = R11;
static const Register CLOCK = RBP; /* the cycle, shifted as in a Write */
static const Register REG_A = R13, REG_X = R14, REG_Y = R15, CARRY = R8, NZ = R9;

#define BOARD_FIELD(field) at(BOARD, offsetof(Board, field))

enum {
    ONE_CYCLE = 1 << WRITE_CYCLE_SHIFT,
    /* A block starts by checking that this much is left before overtime, or before the run's end.
     */
    BLOCK_CYCLES = 600,
    BLOCK_INSTRUCTIONS = 100,
    MOST_LINKS = 2 * VIEW_SIZE,
    HALF_MEMORY = 8 << 20, /* the hot code has the first half, and the cold the second */
};

/* A place in the program. Code for overtime is apart: it counts instructions instead of cycles, and
 * leaves every write to the video chip to the interpreter. */
typedef struct {
    uint16_t pc, mapping;
    bool overtime;
} Spot;

/* For each program counter: the offset of its block in the code, or one of these. */
enum { NO_BLOCK, BLOCK_WANTED };
typedef uint32_t Blocks[1 << 16];

/* A jump to a block that is yet to be translated. */
typedef struct {
    uint8_t *jump;
    Spot target;
} Link;

struct Translator {
    Rom *rom;
    uint32_t overtime;
    uint8_t *memory;
    Code hot, cold;
    bool broken; /* the memory could not be made executable */
    /* Shared routines: see routines.c. */
    const uint8_t *enter, *leave, *read_any, *read_chip, *write_chip;
    Blocks *blocks[2][MOST_MAPPINGS];
    size_t link_count;
    Link links[MOST_LINKS];
};

/* What the registers do not yet show. */
typedef struct {
    int cycles, instructions, writes;
    Register nz; /* the register that has the last result */
} Debt;

typedef struct {
    Translator *translator;
    Code *code; /* the hot code, or for a while the cold */
    Spot spot;  /* of the instruction in hand */
    Debt debt, debt_before;
    const uint8_t *bail; /* code that leaves this instruction to the interpreter, if made yet */
    uint8_t opcode;
    uint16_t operand;
    unsigned next_mapping;
    int block_cycles, block_instructions; /* at most, so far */
} Trace;

/* routines.c */
void make_routines(Translator *translator);
/* Sets the flags to "below" if RCX is one of `size` addresses from `start` in the cartridge, and
 * leaves its distance from `start` in RAX. */
void test_cartridge_range(Code *code, unsigned start, unsigned size, unsigned address_bits);
/* Sets the flags to "zero" if RCX is an address in RAM. Changes RSI. */
void test_ram(Code *code);
/* Notes an access that is not logged, and leaves its cycle in RAX. */
void touch_tia(Code *code, int cycles_owed);
/* Notes a read on the cycle in RAX, and turns that into what an input register gives. Changes RSI.
 */
void sense_input(Code *code, Operand high_after, Operand undriven);

/* blocks.c */
Blocks *blocks_of(Translator *translator, Spot spot);
bool can_translate(const Translator *translator, Spot spot);
bool has_room(const Translator *translator);
void translate_from(Translator *translator, Spot spot);
/* Brings the registers up to date. The flags do not survive. */
void pay(Trace *trace);
/* Leaves the instruction in hand to the interpreter. It must have had no effect yet. */
void bail(Trace *trace, When when);
/* Jumps to a block. Nothing may be owed. */
void jump_to_block(Trace *trace, When when, Spot target);
void want_block(Translator *translator, Spot spot);
/* Code goes to the cold side between these. The first returns where that code starts. */
const uint8_t *begin_cold(Trace *trace);
void end_cold(Trace *trace);

/* access.c */
bool can_access(const Trace *trace);
/* The byte that the instruction reads, in a place that lasts until scratch registers change. */
Operand read_operand(Trace *trace);
/* `value` is a register other than RCX, RDX, RSI and RDI. */
void write_operand(Trace *trace, Register value);
/* Where the byte that the instruction changes lies, if in RAM. False if it is in the video chip. */
bool locate_in_ram(Trace *trace, Operand *place);
void push_byte(Trace *trace, Register value);
void pull_byte(Trace *trace, Register to);

/* instructions.c. Returns false if control does not go on to the trace's new spot. */
bool translate_instruction(Trace *trace);

#endif
