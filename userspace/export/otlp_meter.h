/* The thread that sends the metrics, at intervals and at exit. They are cumulative, so an export
 * that fails is made good by the next, and none is kept. */
#pragma once

#include "export/otlp_losses.h"
#include "otlp/config.h"

struct meter;

/* Borrows all three, and sends `losses->metrics`, counted from now. NULL if memory has run out. */
struct meter *meter_new(const struct otlp_target *target, struct otlp_origin origin,
                        struct otlp_losses *losses);
int meter_start(struct meter *meter);
void meter_close(struct meter *meter, uint64_t deadline_ns);
void meter_join(struct meter *meter);
void meter_free(struct meter *meter);
