/* Trace and span ids, and the W3C Trace Context that a caller may send. */
#pragma once

#include "export/report.h"
#include "otlp/sampler.h"

#define TRACE_FLAG_SAMPLED 0x01
#define TRACE_FLAG_RANDOM 0x02
#define TRACE_STATE_MAX 512

/* Random numbers without a syscall each. For one thread; seed it again after fork(). */
struct trace_random {
    uint64_t seed[2];
    uint64_t counter;
};

int trace_random_seed(struct trace_random *random);
uint64_t trace_random_next(struct trace_random *random);

/* A new span: the child of `traceparent` if that is valid, else the root of a new trace. */
struct trace_context trace_start_span(struct trace_random *random, struct text traceparent);

/* The span of a decision. That of a result is the child of its call's, which is made again from
 * the serial number that they share. */
struct trace_context trace_of_decision(struct trace_random *random,
                                       const struct decision *decision);

/* What the caller has asked for. */
enum otlp_parent trace_parent_of(struct text traceparent);

bool trace_has_parent(const struct trace_context *trace);

/* Whether a tracestate is short and plain enough to pass on. */
bool trace_state_is_usable(struct text tracestate);
