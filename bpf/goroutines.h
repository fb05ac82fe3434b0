/* SPDX-License-Identifier: GPL-2.0 OR Apache-2.0 */
/* Holds Go code. Outside a syscall a goroutine can be preempted between the gate and the confirming
 * probe, and go on in another thread, so it is the goroutine that is looked for there. */
#pragma once

#include "hold.h"

#define GO_STACK_HIGH 8 /* in a goroutine */

/* A preempted goroutine's stack can move, and a buffer on it too. */
static __always_inline bool is_on_go_stack(const struct pt_regs *regs, __u64 address)
{
    return address >= STACK_POINTER(regs) && address < user_word(GOROUTINE(regs) + GO_STACK_HIGH);
}

static __always_inline void hold_goroutine(struct thread *thread, const struct pt_regs *regs,
                                           bool may_park)
{
    if (!begin_hold(thread))
        return;
    struct wait wait = wait_of(thread);
    struct connection_key key = { GOROUTINE(regs), wait.pid };
    if (may_park && !is_on_go_stack(regs, thread->buffer.address) && outlasts_spin(wait) &&
        !bpf_map_update_elem(&goroutines, &key, &wait, BPF_ANY))
        park(&wait);
    else
        end_hold(&wait);
}

static __always_inline void confirm_goroutine(const struct pt_regs *regs)
{
    struct connection_key key = { GOROUTINE(regs), current_pid() };
    struct wait *parked = bpf_map_lookup_elem(&goroutines, &key);
    if (!parked)
        return;

    struct wait wait = *parked;
    if (bpf_map_delete_elem(&goroutines, &key) == 0)
        end_hold(&wait);
}

static long sweep_goroutine(void *map, struct connection_key *key, struct wait *wait,
                            UNUSED void *context)
{
    __u64 ticket = wait->ticket;
    __u32 pid = key->owner;

    if (!bpf_map_lookup_elem(&processes, &pid) && bpf_map_delete_elem(map, key) == 0)
        free_slot(ticket);
    return 0;
}
