/* What callgate stores, and what a collector answers. Input: which of those below, then its bytes.
 */
#include <errno.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/learn_draft.h"
#include "export/chain_check.h"
#include "mcp/conversation.h"
#include "otlp/grpc.h"
#include "otlp/spool.h"
#include "otlp/to_json.h"
#include "policy/pin.h"
#include "supervisor/override.h"
#include "test/fuzz/sealed_policy.h"

/* Each of these reads a file and, if it can, writes it again. */

static bool copy_conversation(struct text saved, struct buf *out)
{
    static struct policy *defaults;
    AUTO(buf_free) struct buf why = { 0 };

    defaults = defaults ?: load_sealed_policy((struct policy_texts){ .yaml = TEXT("version: 1") });
    AUTO(conversation_freep)
    struct conversation *conversation = conversation_new(policy_limits(defaults));
    if (conversation_restore(conversation, saved, &why) < 0) {
        assert_true(why.len > 0);
        return false;
    }
    conversation_save(conversation, out);
    return true;
}

static const char *pin_key(void)
{
    static struct pin named;

    if (!named.key[0])
        assert_int_equal(pin_name(&named, TEXT("e"), TEXT("w")), 0);
    return named.key;
}

static bool copy_seen(struct text saved, struct buf *out)
{
    AUTO(pin_free) struct pin pin = { 0 };

    if (pin_read_seen(&pin, pin_key(), saved) < 0)
        return false;
    pin_write_seen(&pin, out);
    return true;
}

static bool copy_choices(struct text saved, struct buf *out)
{
    AUTO(pin_free) struct pin pin = { 0 };

    if (pin_read_choices(&pin, pin_key(), saved) < 0)
        return false;
    pin_write_choices(&pin, out);
    return true;
}

static void check_saved(struct text saved)
{
    static bool (*const copiers[])(struct text, struct buf *) = { copy_conversation, copy_seen,
                                                                  copy_choices };
    AUTO(buf_free) struct buf once = { 0 }, twice = { 0 };
    unsigned kind = take_choice(&saved, ARRAY_SIZE(copiers));

    if (!copiers[kind](saved, &once))
        return;
    assert_true(copiers[kind](buf_text(&once), &twice));
    assert_same_text(buf_text(&twice), buf_text(&once));
}

/* No fuzzer finds a hash, so a line that starts with `+`, a chain, a number and whether its file is
 * new is sealed here. */
static void seal(struct text line, struct chain_head *last, struct buf *out)
{
    struct chain_link link = { .previous = *last }, read;

    link.self.chain = 1 + take_choice(&line, 3);
    link.self.seq = 1 + take_choice(&line, 10);
    link.new_file = take_choice(&line, 2);
    buf_add_string(out, "{\"a\":");
    buf_add_json_string(out, line);
    buf_add_string(out, "}\n");
    chain_seal(out, 0, &link);
    buf_truncate(out, out->len - 1);
    assert_int_equal(chain_read(buf_text(out), &read), CHAIN_SOUND);
    assert_memory_equal(&read.self, &link.self, sizeof(link.self));
    *last = link.self;
}

static void check_log(struct text log)
{
    AUTO(chain_check_free) struct chain_check check = { .mixed = take_choice(&log, 2) };
    struct chain_anchor anchor = { 0 };
    struct chain_head last = { 0 };
    size_t sound = 0;
    ISOLATED(head, take_part(&log));

    anchor.hash_bytes = chain_parse_head(head, &anchor.head);
    assert_true(anchor.hash_bytes <= CHAIN_HASH_BYTES);
    check.anchors = &anchor;
    check.anchor_count = anchor.hash_bytes > 0;
    while (log.len) {
        chain_check_begin_file(&check, "log");
        for (struct text file = take_part(&log); file.len;) {
            AUTO(buf_free) struct buf sealed = { 0 };
            struct text written = take_until(&file, TEXT("\n"));
            struct chain_link link;
            if (text_starts_with(written, TEXT("+")))
                seal(text_skip(written, 1), &last, &sealed);
            ISOLATED(line, sealed.len ? buf_text(&sealed) : written);
            sound += chain_read(line, &link) != CHAIN_ABSENT;
            chain_check_line(&check, line);
        }
    }
    chain_check_end(&check);
    assert_true(check.anchored_records <= check.records && check.records <= sound);
}

/* Parts are appended, and the first says what to damage: pairs of an offset and a byte. */
static void check_spool(struct text input)
{
    AUTO(closep) int fd = memfd_create("spool", MFD_CLOEXEC);
    AUTO(buf_free) struct buf item = { 0 };
    struct spool spool = { .fd = fd };
    struct text damage = take_part(&input);

    assert_int_equal(spool_load(&spool), 0);
    while (input.len)
        assert_int_equal(spool_append(&spool, take_part(&input), MIB), 0);
    for (; damage.len >= 2; damage = text_skip(damage, 2))
        assert_int_equal(pwrite(fd, damage.ptr + 1, 1, (uint8_t)damage.ptr[0]), 1);
    if (damage.len)
        assert_int_equal(ftruncate(fd, (uint8_t)damage.ptr[0]), 0);
    if (spool_load(&spool) == -EPROTONOSUPPORT)
        return;

    assert_int_equal(spool_append(&spool, TEXT("the newest"), MIB), 0);
    uint64_t intact = 0;
    bool ends_with_newest = false;
    for (struct spool_place at = spool.head; spool_read(&spool, &at, &item); intact++)
        ends_with_newest = text_is(buf_text(&item), "the newest");
    assert_true(ends_with_newest && intact <= spool_count(&spool));
}

static void check_reply(struct otlp_reply reply)
{
    assert_non_null(memchr(reply.message, '\0', sizeof(reply.message)));
}

static void check_collector(struct text input)
{
    struct grpc_status status = { 0 };

    for (struct text trailers = take_part(&input); trailers.len;) {
        ISOLATED(line, take_until(&trailers, TEXT("\n")));
        grpc_note_header(&status, line);
    }
    if (status.known)
        check_reply(grpc_reply(&status, input));
    check_reply(otlp_reply_of_success((struct otlp_response){ .protobuf = input }));
    check_reply(otlp_reply_of_success((struct otlp_response){ .json = input }));
    check_reply(otlp_reply_of_http_error(400, (struct otlp_response){ .protobuf = input }));
    check_reply(otlp_reply_of_http_error(503, (struct otlp_response){ .json = input }));
}

static void check_spooled_request(struct text input)
{
    AUTO(buf_free) struct buf json = { 0 };
    enum otlp_signal signal = take_choice(&input, OTLP_SIGNAL_COUNT);

    otlp_add_json(&json, signal, input);
    assert_json(buf_text(&json));
}

/* Whatever the records say, `learn` must draft a policy that loads. */
static void check_records(struct text records)
{
    AUTO(learn_usage_free) struct learn_usage usage = { 0 };
    AUTO(buf_free) struct buf draft = { 0 };

    while (records.len) {
        ISOLATED(line, take_until(&records, TEXT("\n")));
        learn_usage_take_line(&usage, line);
    }
    if (usage.servers.count == 0)
        return;
    learn_add_draft(&draft, &usage, NULL);
    assert_printable(buf_text(&draft));
    AUTO(policy_freep)
    struct policy *policy = load_sealed_policy((struct policy_texts){ .yaml = buf_text(&draft) });
    if (!policy)
        fail_msg("%s in\n%s", log_last_error(), draft.ptr);
}

static void check_mode(struct text saved)
{
    AUTO(buf_free) struct buf description = { 0 };
    struct override_order order;

    if (!override_parse(saved, &order))
        return;
    assert_in_range(order.override, OVERRIDE_NONE, OVERRIDE_LOCKDOWN);
    override_describe(&order, &description);
    assert_printable(buf_text(&description));
}

void fuzz_state(struct text input)
{
    static void (*const checks[])(
        struct text) = { check_saved,           check_log,     check_spool, check_collector,
                         check_spooled_request, check_records, check_mode };
    unsigned check = take_choice(&input, ARRAY_SIZE(checks));

    checks[check](input);
}
