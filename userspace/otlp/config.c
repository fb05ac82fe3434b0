#include "otlp/config.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#include "base/log.h"
#include "base/transfer.h"
#include "base/version.h"
#include "otlp/variable.h"
#include "workload/placement.h"

#define DURATION_MAX_MS INT32_MAX
#define SHORTEST_METRIC_INTERVAL_MS 100
#define ITEMS_MAX (1024 * 1024)
#define SPOOL_DEFAULT_MIB 32
#define SPOOL_MAX_MIB 1024

static const struct {
    const char *infix;
    const char *batcher; /* the prefix of the variables on batches */
    uint32_t delay_ms;
    const char *grpc_path;
} signals[OTLP_SIGNAL_COUNT] = {
    [OTLP_TRACES] = { "TRACES_", "OTEL_BSP_", 5000,
                      "/opentelemetry.proto.collector.trace.v1.TraceService/Export" },
    [OTLP_LOGS] = { "LOGS_", "OTEL_BLRP_", 1000,
                    "/opentelemetry.proto.collector.logs.v1.LogsService/Export" },
    [OTLP_METRICS] = { "METRICS_", "OTEL_METRIC_", 60000,
                       "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export" },
};

/* The signal's own variable if that is set, else the general one. */
static struct variable setting(const struct otlp_target *target, const char *suffix)
{
    struct variable own =
        variable_of_parts("OTEL_EXPORTER_OTLP_", signals[target->signal].infix, suffix);

    return own.value ? own : variable_of_parts("OTEL_EXPORTER_OTLP_", "", suffix);
}

static struct variable batch_setting(const struct otlp_target *target, const char *suffix)
{
    return variable_of_parts(signals[target->signal].batcher, "", suffix);
}

/* Returns 1 if OTLP is among the exporters that are asked for. */
static int wants_otlp(enum otlp_signal signal)
{
    struct variable exporters = variable_of_parts("OTEL_", signals[signal].infix, "EXPORTER");

    if (!exporters.value || variable_lists(&exporters, "otlp"))
        return 1;
    if (signal == OTLP_TRACES && !variable_is(&exporters, "none"))
        return log_error(-EINVAL, "%s must be otlp or none", exporters.name);
    return 0;
}

static int load_encoding(struct otlp_target *target, UNUSED struct arena *arena)
{
    struct variable protocol = setting(target, "PROTOCOL");
    struct variable compression = setting(target, "COMPRESSION");

    if (variable_is(&protocol, "grpc"))
        target->protocol = OTLP_GRPC;
    else if (variable_is(&protocol, "http/json"))
        target->protocol = OTLP_HTTP_JSON;
    else if (protocol.value && !variable_is(&protocol, "http/protobuf"))
        return log_error(-EINVAL, "%s must be grpc, http/protobuf or http/json", protocol.name);
    target->gzip = variable_is(&compression, "gzip");
    if (compression.value && !target->gzip && !variable_is(&compression, "none"))
        return log_error(-EINVAL, "%s must be gzip or none", compression.name);
    return 0;
}

static bool set_path(const struct otlp_target *target, const struct variable *endpoint, CURLU *url)
{
    AUTO(curl_freep) char *base = NULL;
    AUTO(buf_free) struct buf path = { 0 };

    if (target->protocol == OTLP_GRPC)
        return !curl_url_set(url, CURLUPART_PATH, signals[target->signal].grpc_path, 0) &&
               !curl_url_set(url, CURLUPART_QUERY, NULL, 0);
    if (strstr(endpoint->name, signals[target->signal].infix))
        return true;
    if (curl_url_get(url, CURLUPART_PATH, &base, 0))
        return false;
    buf_printf(&path, "%s%sv1/%s", base, base[strlen(base) - 1] == '/' ? "" : "/",
               otlp_signal_name(target->signal));
    return !path.failed && !curl_url_set(url, CURLUPART_PATH, path.ptr, 0);
}

static int load_url(struct otlp_target *target, struct arena *arena)
{
    struct variable endpoint = setting(target, "ENDPOINT"), insecure = setting(target, "INSECURE");
    AUTO(curl_url_cleanupp) CURLU *url = curl_url();
    AUTO(curl_freep) char *whole = NULL;
    AUTO(buf_free) struct buf given = { 0 };

    if (target->protocol == OTLP_GRPC && !strchr(endpoint.value, '/'))
        buf_add_string(&given, variable_is(&insecure, "true") ? "http://" : "https://");
    buf_add_string(&given, endpoint.value);
    if (!url || given.failed)
        return variable_out_of_memory();
    if (strncasecmp(given.ptr, "http://", 7) && strncasecmp(given.ptr, "https://", 8))
        return log_error(-EINVAL, "%s must start with http:// or https://", endpoint.name);
    CURLUcode code = curl_url_set(url, CURLUPART_URL, given.ptr, 0);
    if (code)
        return log_error(-EINVAL, "%s is not a URL: %s", endpoint.name, curl_url_strerror(code));
    if (!set_path(target, &endpoint, url) || curl_url_get(url, CURLUPART_URL, &whole, 0))
        return variable_out_of_memory();
    target->url = arena_copy(arena, text_of(whole));
    return target->url ? 0 : variable_out_of_memory();
}

static int load_times(struct otlp_target *target, UNUSED struct arena *arena)
{
    bool is_periodic = target->signal == OTLP_METRICS;

    target->request_timeout_ms = 10000;
    target->export_timeout_ms = 30000;
    target->delay_ms = signals[target->signal].delay_ms;
    if (variable_read_number(setting(target, "TIMEOUT"), 0, DURATION_MAX_MS,
                             &target->request_timeout_ms) < 0 ||
        variable_read_number(batch_setting(target, "EXPORT_TIMEOUT"), 0, DURATION_MAX_MS,
                             &target->export_timeout_ms) < 0)
        return -EINVAL;
    return variable_read_number(
        batch_setting(target, is_periodic ? "EXPORT_INTERVAL" : "SCHEDULE_DELAY"),
        is_periodic ? SHORTEST_METRIC_INTERVAL_MS : 0, DURATION_MAX_MS, &target->delay_ms);
}

static int load_batching(struct otlp_target *target, UNUSED struct arena *arena)
{
    if (target->signal == OTLP_METRICS) {
        struct variable wish = variable_of("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE");
        if (wish.value && !variable_is(&wish, "cumulative"))
            log_warning("%s is ignored: metrics are cumulative", wish.name);
        return 0;
    }
    target->queue_items = 32768;
    target->batch_items = 512;
    if (variable_read_number(batch_setting(target, "MAX_QUEUE_SIZE"), 1, ITEMS_MAX,
                             &target->queue_items) < 0)
        return -EINVAL;
    return variable_read_number(batch_setting(target, "MAX_EXPORT_BATCH_SIZE"), 1, ITEMS_MAX,
                                &target->batch_items);
}

static const char *check_header(char *name, const char *value)
{
    static const char *const own[] = { "content-type", "content-length", "content-encoding",
                                       "transfer-encoding", "expect" };

    for (char *at = name; *at; at++) {
        if (!isalnum((uint8_t)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return "has a name that HTTP does not allow";
        *at = (char)tolower(*at);
    }
    for (; *value; value++)
        if (iscntrl((uint8_t)*value) && *value != '\t')
            return "has a control character in its value";
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (strcmp(name, own[i]) == 0)
            return "would change how the request body is read";
    return NULL;
}

static const char *check_grpc_header(char *name, const char *value)
{
    const char *fault = check_header(name, value);

    if (!fault && (strcmp(name, "te") == 0 || text_starts_with(text_of(name), TEXT("grpc-"))))
        return "has a name that gRPC reserves";
    return fault;
}

static int load_headers(struct otlp_target *target, struct arena *arena)
{
    return variable_read_pairs(setting(target, "HEADERS"), arena,
                               target->protocol == OTLP_GRPC ? check_grpc_header : check_header,
                               &target->headers);
}

static int load_tls(struct otlp_target *target, struct arena *arena)
{
    struct variable authority = setting(target, "CERTIFICATE");
    struct variable client = setting(target, "CLIENT_CERTIFICATE");
    struct variable key = setting(target, "CLIENT_KEY");

    if (!client.value != !key.value)
        return log_error(-EINVAL, "%s and %s must be set together", client.name, key.name);
    int r = variable_read_pem(authority, arena, "CERTIFICATE", &target->certificate);
    if (r == 0)
        r = variable_read_pem(client, arena, "CERTIFICATE", &target->client_certificate);
    if (r == 0)
        r = variable_read_pem(key, arena, "PRIVATE KEY", &target->client_key);
    if (r == 0 && key.value && strstr(target->client_key.ptr, "ENCRYPTED"))
        return log_error(-EINVAL, "%s: the key must not need a passphrase", key.name);
    return r;
}

static int load_target(struct otlp_target *target, struct arena *arena)
{
    static int (*const steps[])(struct otlp_target *, struct arena *) = {
        load_encoding, load_url, load_times, load_batching, load_headers, load_tls,
    };

    int r = setting(target, "ENDPOINT").value ? wants_otlp(target->signal) : 0;
    if (r <= 0)
        return r;
    r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(steps); i++)
        r = steps[i](target, arena);
    return r;
}

static int load_resource(struct otlp_config *config)
{
    char host[256] = "", node[NODE_NAME_SIZE], instance[NODE_NAME_SIZE + 16];
    struct variable service = variable_of("OTEL_SERVICE_NAME");

    gethostname(host, sizeof(host) - 1);
    node_name(node);
    /* Without it, the metrics of two gates would be one series. */
    snprintf(instance, sizeof(instance), "%s:%d", node, getpid());
    const char *const defaults[][2] = {
        { "service.name", "callgate" },
        { "service.version", CALLGATE_VERSION },
        { "service.instance.id", instance },
        { "host.name", host },
        { "callgate.node", node },
        { "k8s.node.name", variable_of("NODE_NAME").value ? node : "" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(defaults); i++) {
        char *value = arena_copy(&config->arena, text_of(defaults[i][1]));
        if (!value || (*value && table_put(&config->resource, text_of(defaults[i][0]), value) < 0))
            return variable_out_of_memory();
    }
    int r = variable_read_pairs(variable_of("OTEL_RESOURCE_ATTRIBUTES"), &config->arena, NULL,
                                &config->resource);
    if (r < 0 || !service.value)
        return r;
    char *name = arena_copy(&config->arena, text_of(service.value));
    if (!name || table_put(&config->resource, TEXT("service.name"), name) < 0)
        return variable_out_of_memory();
    return 0;
}

bool otlp_config_is_on(const struct otlp_config *config)
{
    for (size_t signal = 0; signal < OTLP_SIGNAL_COUNT; signal++)
        if (config->targets[signal].url)
            return true;
    return false;
}

int otlp_config_load(struct otlp_config *config)
{
    struct variable disabled = variable_of("OTEL_SDK_DISABLED");
    uint32_t spool_mib = SPOOL_DEFAULT_MIB;

    if (variable_is(&disabled, "true"))
        return 0;
    for (size_t signal = 0; signal < OTLP_SIGNAL_COUNT; signal++) {
        struct otlp_target *target = &config->targets[signal];

        target->signal = signal;
        int r = load_target(target, &config->arena);
        if (r < 0 && signal == OTLP_TRACES)
            return r;
        /* A server under `run` shares these variables, and may take what we do not. */
        if (r < 0) {
            target->url = NULL;
            log_warning("%s will not be exported", otlp_signal_name(signal));
        }
    }
    if (!otlp_config_is_on(config))
        return 0;
    if (config->targets[OTLP_TRACES].url)
        config->sampler = otlp_sampler_load();
    if (variable_read_number(variable_of("CALLGATE_SPOOL_MIB"), 0, SPOOL_MAX_MIB, &spool_mib) < 0)
        return -EINVAL;
    config->spool_bytes = spool_mib * MIB;
    return load_resource(config);
}

void otlp_config_free(struct otlp_config *config)
{
    for (size_t signal = 0; signal < OTLP_SIGNAL_COUNT; signal++)
        table_free(&config->targets[signal].headers);
    table_free(&config->resource);
    arena_free(&config->arena);
    *config = (struct otlp_config){ 0 };
}
