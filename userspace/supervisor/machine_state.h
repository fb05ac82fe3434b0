/* Runs instructions on symbols, to tell later values from the registers at some starting point. */
#pragma once

#include "supervisor/disassembler.h"

#define MACHINE_REGISTERS 16
#define MACHINE_MAX_SLOTS 24

/* `constant`, plus what `base` held at the start unless that is ZYDIS_REGISTER_NONE. */
struct machine_value {
    bool known;
    bool is_int; /* cut to 32 bits on the way */
    ZydisRegister base;
    int64_t constant;
};

struct machine_slot {
    int64_t offset; /* from the stack pointer at the start */
    struct machine_value value;
};

struct machine_state {
    struct machine_value registers[MACHINE_REGISTERS];
    struct machine_slot slots[MACHINE_MAX_SLOTS];
    size_t slot_count;
};

void machine_start(struct machine_state *state);

/* A call is taken as far as the callee's first instruction. */
void machine_step(struct machine_state *state, const struct decoded *instruction);

/* Instead of machine_step(), takes a call as having returned. */
void machine_skip_call(struct machine_state *state);

struct machine_value machine_register(const struct machine_state *state, ZydisRegister name);
