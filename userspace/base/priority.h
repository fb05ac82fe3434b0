/* How the scheduler treats the threads that servers wait for. */
#pragma once

/* Asks that the calling thread run soon after it wakes, on a busy node too. Takes what the kernel
 * and our privileges allow, never a real-time class, and passes none of it on to children. */
void priority_prefer_latency(void);
