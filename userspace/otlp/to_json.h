/* Respells a request in OTLP's JSON, so that all else, the spool included, knows only protobuf. */
#pragma once

#include "otlp/message.h"

void otlp_add_json(struct buf *out, enum otlp_signal signal, struct text request);
