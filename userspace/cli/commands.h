/* One function a command. Each takes the arguments from its own name on, and returns the exit
 * status. */
#pragma once

enum {
    EXIT_REFUSED = 1, /* a call was refused, or the gate cannot work here */
    EXIT_USAGE = 2,   /* bad usage or configuration */
};

int command_agent(int argc, char **argv);
int command_approve(int argc, char **argv);
int command_audit(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_learn(int argc, char **argv);
int command_mode(int argc, char **argv);
int command_status(int argc, char **argv);
int command_top(int argc, char **argv);
int command_pin(int argc, char **argv);
int command_presets(int argc, char **argv);
int command_preview(int argc, char **argv);
int command_check(int argc, char **argv);
int command_cleanup(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_run(int argc, char **argv);
int command_sandbox(int argc, char **argv);
int command_validate(int argc, char **argv);
int command_verify(int argc, char **argv);
