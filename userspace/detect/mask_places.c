#include "detect/mask_places.h"

struct member {
    struct text key;
    enum mask_place place;
};

// clang-format off
#define AS(key, place) { { key, sizeof(key) - 1 }, MASK_PLACE_##place }

static const struct member envelope[] = {
    AS("jsonrpc", KEPT), AS("id", ID), AS("method", METHOD),
    AS("result", PAYLOAD), AS("params", PAYLOAD), AS("error", PAYLOAD), { { 0 }, 0 },
};

static const struct member payload[] = {
    AS("content", BLOCK), AS("contents", BLOCK), AS("resources", BLOCK), AS("_meta", META),
    AS("structuredContent", DATA), AS("data", DATA), AS("message", DATA),
    AS("messages", PAYLOAD), AS("task", PAYLOAD), AS("tasks", PAYLOAD), AS("result", PAYLOAD),
    AS("error", PAYLOAD), AS("params", PAYLOAD), AS("inputRequests", PAYLOADS),
    /* what the client sends back */
    AS("nextCursor", KEPT), AS("cursor", KEPT), AS("requestState", KEPT), AS("taskId", KEPT),
    AS("progressToken", KEPT), AS("requestId", KEPT), AS("elicitationId", KEPT),
    /* definitions, and the address that an elicitation sends the user to */
    AS("tools", KEPT), AS("toolChoice", KEPT), AS("requestedSchema", KEPT), AS("prompts", KEPT),
    AS("resourceTemplates", KEPT), AS("capabilities", KEPT), AS("serverInfo", KEPT),
    AS("url", KEPT),
    /* tags and numbers */
    AS("isError", KEPT), AS("resultType", KEPT), AS("method", KEPT), AS("code", KEPT),
    AS("role", KEPT), AS("level", KEPT), AS("mode", KEPT), AS("status", KEPT),
    AS("protocolVersion", KEPT), AS("supportedVersions", KEPT), AS("includeContext", KEPT),
    AS("cacheScope", KEPT), AS("createdAt", KEPT), AS("lastUpdatedAt", KEPT), AS("ttl", KEPT),
    AS("ttlMs", KEPT), AS("pollInterval", KEPT), AS("pollIntervalMs", KEPT), AS("progress", KEPT),
    AS("total", KEPT), AS("maxTokens", KEPT), { { 0 }, 0 },
};

static const struct member block[] = {
    AS("type", KEPT), AS("text", DATA), AS("mimeType", KEPT), AS("data", KEPT), AS("blob", KEPT),
    AS("resource", BLOCK), AS("content", BLOCK), AS("_meta", META), AS("annotations", KEPT),
    AS("icons", KEPT), AS("size", KEPT), AS("id", KEPT), AS("toolUseId", KEPT), { { 0 }, 0 },
};

static const struct member meta[] = {
    AS("progressToken", KEPT), AS("traceparent", KEPT), AS("tracestate", KEPT),
    AS("io.modelcontextprotocol/related-task", KEPT),
    AS("io.modelcontextprotocol/subscriptionId", KEPT),
    AS("io.modelcontextprotocol/serverInfo", KEPT), { { 0 }, 0 },
};
// clang-format on

bool mask_place_of_member(enum mask_place object, struct text key, enum mask_place *ret)
{
    static const struct member *const members[] = {
        [MASK_PLACE_ENVELOPE] = envelope,
        [MASK_PLACE_PAYLOAD] = payload,
        [MASK_PLACE_BLOCK] = block,
        [MASK_PLACE_META] = meta,
    };

    if (!members[object]) {
        *ret = object == MASK_PLACE_PAYLOADS ? MASK_PLACE_PAYLOAD : MASK_PLACE_KEPT;
        return true;
    }
    for (const struct member *member = members[object]; member->key.ptr; member++) {
        if (text_equal(member->key, key)) {
            *ret = member->place;
            return true;
        }
    }
    *ret = MASK_PLACE_DATA;
    return false;
}
