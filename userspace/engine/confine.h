#pragma once

/* Becomes `nobody` where we may, drops every capability, and installs a seccomp filter that leaves
 * no way to run a program, write a file, signal a process or use BPF. Call it before any thread is
 * started. Logs the cause of a failure. */
int confine_engine(void);
