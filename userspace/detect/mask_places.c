#include "detect/mask_places.h"

struct member {
    struct text key;
    enum mask_place place;
};

// clang-format off
#define AS(key, place) { { key, sizeof(key) - 1 }, MASK_PLACE_##place }

static const struct member envelope[] = {
    AS("jsonrpc", KEPT), AS("id", ID), AS("method", METHOD),
    AS("result", PAYLOAD), AS("params", PARAMS), AS("error", PAYLOAD), { { 0 }, 0 },
};

static const struct member payload[] = {
    AS("content", BLOCK), AS("contents", BLOCK), AS("resources", BLOCK), AS("_meta", META),
    AS("structuredContent", DATA), AS("data", DATA), AS("message", DATA),
    AS("messages", PAYLOAD), AS("task", PAYLOAD), AS("tasks", PAYLOAD), AS("result", PAYLOAD),
    AS("error", PAYLOAD), AS("params", PAYLOAD), AS("inputRequests", REQUESTS),
    /* what the client sends back */
    AS("nextCursor", KEPT), AS("cursor", KEPT), AS("requestState", KEPT), AS("taskId", KEPT),
    AS("progressToken", KEPT), AS("requestId", KEPT), AS("elicitationId", KEPT),
    /* definitions */
    AS("tools", KEPT), AS("toolChoice", KEPT), AS("requestedSchema", KEPT), AS("prompts", KEPT),
    AS("resourceTemplates", KEPT), AS("capabilities", KEPT), AS("serverInfo", KEPT),
    /* tags and numbers, which a policy's own patterns could match */
    AS("resultType", STRING), AS("method", STRING), AS("role", STRING), AS("level", TAG),
    AS("mode", TAG), AS("status", TAG), AS("includeContext", TAG), AS("cacheScope", TAG),
    AS("protocolVersion", STRING), AS("supportedVersions", KEPT), AS("createdAt", STRING),
    AS("lastUpdatedAt", STRING), AS("code", NUMBER), AS("ttl", NUMBER), AS("ttlMs", NUMBER),
    AS("pollInterval", NUMBER), AS("pollIntervalMs", NUMBER), AS("progress", NUMBER),
    AS("total", NUMBER), AS("maxTokens", NUMBER), { { 0 }, 0 },
};

static const struct member request[] = {
    AS("method", STRING), AS("params", PARAMS), { { 0 }, 0 },
};

static const struct member block[] = {
    AS("type", STRING), AS("text", DATA), AS("mimeType", STRING), AS("data", STRING),
    AS("blob", STRING), AS("resource", BLOCK), AS("content", BLOCK), AS("_meta", META),
    AS("annotations", ANNOTATIONS), AS("icons", KEPT), AS("size", NUMBER), AS("id", KEPT),
    AS("toolUseId", KEPT), { { 0 }, 0 },
};

static const struct member annotations[] = {
    AS("audience", TAG), AS("lastModified", TAG), AS("priority", NUMBER), { { 0 }, 0 },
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
        [MASK_PLACE_ENVELOPE] = envelope, [MASK_PLACE_PAYLOAD] = payload,
        [MASK_PLACE_PARAMS] = payload,    [MASK_PLACE_REQUEST] = request,
        [MASK_PLACE_BLOCK] = block,       [MASK_PLACE_ANNOTATIONS] = annotations,
        [MASK_PLACE_META] = meta,
    };

    if (!members[object]) {
        *ret = object == MASK_PLACE_REQUESTS ? MASK_PLACE_REQUEST : MASK_PLACE_KEPT;
        return true;
    }
    if (object == MASK_PLACE_PARAMS && text_is(key, "url")) {
        *ret = MASK_PLACE_URL;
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
