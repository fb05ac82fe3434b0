#include "export/otlp_config.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <strings.h>

#include "base/file.h"
#include "base/log.h"
#include "base/version.h"

#define DURATION_MAX_MS INT32_MAX
#define SPANS_MAX (1024 * 1024)
#define PEM_MAX (4 * MIB)

/* The value is NULL if the variable is unset or empty. Values may hold secrets: log only names. */
struct variable {
    const char *name;
    const char *value;
};

#define EXPORTER_VARIABLE(suffix)                                                                  \
    first_set("OTEL_EXPORTER_OTLP_TRACES_" suffix, "OTEL_EXPORTER_OTLP_" suffix)

static struct variable variable_of(const char *name)
{
    const char *value = getenv(name);

    return (struct variable){ name, value && *value ? value : NULL };
}

static struct variable first_set(const char *name, const char *fallback_name)
{
    struct variable variable = variable_of(name);

    return variable.value ? variable : variable_of(fallback_name);
}

static bool has_value(struct variable variable, const char *word)
{
    return variable.value && strcasecmp(variable.value, word) == 0;
}

static int out_of_memory(void)
{
    return log_errno(-ENOMEM, "cannot read the OTEL_* variables");
}

static struct text trim(struct text text)
{
    while (text.len && isblank((uint8_t)text.ptr[0]))
        text = text_skip(text, 1);
    while (text.len && isblank((uint8_t)text.ptr[text.len - 1]))
        text.len--;
    return text;
}

/* Removes and returns what precedes the first `separator`, or everything. */
static struct text split_off(struct text *text, char separator)
{
    const char *found = memchr(text->ptr, separator, text->len);
    struct text head = { text->ptr, found ? (size_t)(found - text->ptr) : text->len };

    *text = text_skip(*text, head.len + (found != NULL));
    return trim(head);
}

/* Returns 1 if OTLP is among the exporters that are asked for. */
static int wants_otlp(void)
{
    struct variable exporters = variable_of("OTEL_TRACES_EXPORTER");

    if (has_value(variable_of("OTEL_SDK_DISABLED"), "true") || has_value(exporters, "none"))
        return 0;
    for (struct text list = text_of(exporters.value); list.len;) {
        struct text name = split_off(&list, ',');
        if (name.len == 4 && strncasecmp(name.ptr, "otlp", 4) == 0)
            return 1;
    }
    return exporters.value ? log_error(-EINVAL, "%s must be otlp or none", exporters.name) : 1;
}

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)

static int append_signal_path(CURLU *url)
{
    AUTO(curl_freep) char *base = NULL;
    AUTO(buf_free) struct buf path = { 0 };

    if (curl_url_get(url, CURLUPART_PATH, &base, 0))
        return -ENOMEM;
    buf_printf(&path, "%s%sv1/traces", base, base[strlen(base) - 1] == '/' ? "" : "/");
    return path.failed || curl_url_set(url, CURLUPART_PATH, path.ptr, 0) ? -ENOMEM : 0;
}

static int load_url(struct otlp_config *config, struct variable endpoint)
{
    AUTO(curl_url_cleanupp) CURLU *url = curl_url();
    AUTO(curl_freep) char *whole = NULL;
    bool is_base = !strstr(endpoint.name, "_TRACES_");

    if (!url)
        return out_of_memory();
    if (strncasecmp(endpoint.value, "http://", 7) && strncasecmp(endpoint.value, "https://", 8))
        return log_error(-EINVAL, "%s must start with http:// or https://", endpoint.name);
    CURLUcode code = curl_url_set(url, CURLUPART_URL, endpoint.value, 0);
    if (code)
        return log_error(-EINVAL, "%s is not a URL: %s", endpoint.name, curl_url_strerror(code));
    if ((is_base && append_signal_path(url) < 0) || curl_url_get(url, CURLUPART_URL, &whole, 0))
        return out_of_memory();
    config->url = arena_copy(&config->arena, text_of(whole));
    return config->url ? 0 : out_of_memory();
}

static int load_encoding(struct otlp_config *config)
{
    struct variable protocol = EXPORTER_VARIABLE("PROTOCOL");
    struct variable compression = EXPORTER_VARIABLE("COMPRESSION");

    if (protocol.value && !has_value(protocol, "http/protobuf"))
        return log_error(-EINVAL, "%s must be http/protobuf, which collectors take on port 4318",
                         protocol.name);
    config->gzip = has_value(compression, "gzip");
    if (compression.value && !config->gzip && !has_value(compression, "none"))
        return log_error(-EINVAL, "%s must be gzip or none", compression.name);
    return 0;
}

static int load_numbers(struct otlp_config *config)
{
    const struct {
        struct variable variable;
        uint32_t *number;
        uint32_t fallback, min, max;
    } settings[] = {
        { EXPORTER_VARIABLE("TIMEOUT"), &config->request_timeout_ms, 10000, 0, DURATION_MAX_MS },
        { variable_of("OTEL_BSP_EXPORT_TIMEOUT"), &config->export_timeout_ms, 30000, 0,
          DURATION_MAX_MS },
        { variable_of("OTEL_BSP_SCHEDULE_DELAY"), &config->schedule_delay_ms, 5000, 0,
          DURATION_MAX_MS },
        { variable_of("OTEL_BSP_MAX_QUEUE_SIZE"), &config->queue_spans, 32768, 1, SPANS_MAX },
        { variable_of("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), &config->batch_spans, 512, 1, SPANS_MAX },
    };

    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        const char *digits = settings[i].variable.value;
        uint64_t number = digits ? strtoull(digits, NULL, 10) : settings[i].fallback;
        if ((digits && digits[strspn(digits, "0123456789")]) || number < settings[i].min ||
            number > settings[i].max)
            return log_error(-EINVAL, "%s must be a whole number from %u to %u",
                             settings[i].variable.name, settings[i].min, settings[i].max);
        *settings[i].number = number;
    }
    return 0;
}

/* In place. Fails on a broken escape, or one for NUL. */
static bool percent_decode(char *text)
{
    char *out = text;

    for (; *text; text++, out++) {
        *out = *text;
        if (*text != '%')
            continue;
        if (!isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
            return false;
        *out = (char)strtoul((char[]){ text[1], text[2], '\0' }, NULL, 16);
        if (*out == '\0')
            return false;
        text += 2;
    }
    *out = '\0';
    return true;
}

/* May respell the name. Returns what is wrong with the pair, or NULL. */
typedef const char *pair_check_fn(char *name, const char *value);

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

static int load_pairs(struct arena *arena, struct variable variable, pair_check_fn *check,
                      struct table *pairs)
{
    struct text list = text_of(variable.value);

    for (unsigned position = 1; list.len; position++) {
        struct text pair = split_off(&list, ',');
        if (pair.len == 0)
            continue;
        bool has_equals = memchr(pair.ptr, '=', pair.len);
        char *name = arena_copy(arena, split_off(&pair, '='));
        char *value = arena_copy(arena, trim(pair));
        if (!name || !value)
            return out_of_memory();

        const char *fault = NULL;
        if (!has_equals || !*name)
            fault = "is not NAME=VALUE";
        else if (!percent_decode(name) || !percent_decode(value))
            fault = "has a bad percent escape";
        else if (check)
            fault = check(name, value);
        if (fault)
            return log_error(-EINVAL, "%s: item %u %s", variable.name, position, fault);
        if (table_put(pairs, text_of(name), value) < 0)
            return out_of_memory();
    }
    return 0;
}

static int load_headers(struct otlp_config *config)
{
    return load_pairs(&config->arena, EXPORTER_VARIABLE("HEADERS"), check_header, &config->headers);
}

static int set_attribute(struct otlp_config *config, const char *name, const char *value)
{
    if (!value)
        return 0;
    char *copy = arena_copy(&config->arena, text_of(value));
    return copy && table_put(&config->resource, text_of(name), copy) == 0 ? 0 : out_of_memory();
}

static int load_resource(struct otlp_config *config)
{
    char host[256] = "";
    bool has_host = gethostname(host, sizeof(host) - 1) == 0;

    if (set_attribute(config, "service.name", "callgate") < 0 ||
        set_attribute(config, "service.version", CALLGATE_VERSION) < 0 ||
        set_attribute(config, "host.name", has_host ? host : NULL) < 0 ||
        set_attribute(config, "k8s.node.name", variable_of("NODE_NAME").value) < 0)
        return -ENOMEM;
    int r = load_pairs(&config->arena, variable_of("OTEL_RESOURCE_ATTRIBUTES"), NULL,
                       &config->resource);
    if (r < 0)
        return r;
    return set_attribute(config, "service.name", variable_of("OTEL_SERVICE_NAME").value);
}

static int load_pem(struct arena *arena, struct variable path, const char *label, struct text *pem)
{
    AUTO(buf_free) struct buf content = { 0 };
    char marker[32];

    if (!path.value)
        return 0;
    int r = file_read(path.value, PEM_MAX, &content);
    if (r < 0)
        return log_errno(r, "%s: cannot read the file", path.name);
    snprintf(marker, sizeof(marker), "%s-----", label);
    if (!strstr(buf_string(&content), marker))
        return log_error(-EINVAL, "%s: the file holds no PEM block of type %s", path.name, label);
    *pem = (struct text){ arena_copy(arena, buf_text(&content)), content.len };
    return pem->ptr ? 0 : out_of_memory();
}

static int load_tls(struct otlp_config *config)
{
    struct variable authority = EXPORTER_VARIABLE("CERTIFICATE");
    struct variable client = EXPORTER_VARIABLE("CLIENT_CERTIFICATE");
    struct variable key = EXPORTER_VARIABLE("CLIENT_KEY");

    if (!client.value != !key.value)
        return log_error(-EINVAL, "%s and %s must be set together", client.name, key.name);
    int r = load_pem(&config->arena, authority, "CERTIFICATE", &config->certificate);
    if (r == 0)
        r = load_pem(&config->arena, client, "CERTIFICATE", &config->client_certificate);
    if (r == 0)
        r = load_pem(&config->arena, key, "PRIVATE KEY", &config->client_key);
    if (r == 0 && key.value && strstr(config->client_key.ptr, "ENCRYPTED"))
        return log_error(-EINVAL, "%s: the key must not need a passphrase", key.name);
    return r;
}

int otlp_config_load(struct otlp_config *config)
{
    static int (*const steps[])(struct otlp_config *) = { load_encoding, load_numbers, load_headers,
                                                          load_resource, load_tls };
    struct variable endpoint = EXPORTER_VARIABLE("ENDPOINT");

    int r = endpoint.value ? wants_otlp() : 0;
    if (r <= 0)
        return r;
    r = load_url(config, endpoint);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(steps); i++)
        r = steps[i](config);
    return r;
}

void otlp_config_free(struct otlp_config *config)
{
    table_free(&config->headers);
    table_free(&config->resource);
    arena_free(&config->arena);
    *config = (struct otlp_config){ 0 };
}
