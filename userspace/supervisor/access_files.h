/* Follows the files of --inventory-token, --listen-cert and --listen-key for the engine. */
#pragma once

#include "supervisor/context.h"

/* Does nothing without those flags. Logs the cause of a failure. */
int access_files_open(struct supervisor *supervisor);

/* A token file that has become unusable admits nobody; a certificate stays until a good one comes.
 */
void access_files_tick(struct supervisor *supervisor);

void access_files_close(struct supervisor *supervisor);
