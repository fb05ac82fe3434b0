/* HTTP/1 and HTTP/2. Input: a cutter, then parts, each a choice of read, write or unseen write and
 * its bytes. The recorder checks the order of the calls, and where each body's bytes lie. */
#include "test/fuzz/fuzz.h"
#include "test/unit/http_recorder.h"

#define MAX_STEPS 16

void fuzz_http(struct text input)
{
    static const enum step_kind kinds[] = { STEP_READ, STEP_WRITE, STEP_UNSEEN_WRITE };
    struct step script[MAX_STEPS + 1] = { 0 };
    struct cutter cutter = take_cutter(&input);

    for (struct step *step = script; input.len && step < script + MAX_STEPS; step++) {
        step->bytes = take_part(&input);
        step->kind = kinds[take_choice(&step->bytes, ARRAY_SIZE(kinds))];
    }
    RECORDER(whole);
    RECORDER(cut);
    play(&whole, script, (struct split){ 0 });
    /* Lost responses are found again at the start of a write, so there a cut does matter. */
    play(&cut, script,
         (struct split){
             .max_piece = cutter.longest, .seed = cutter.seed, .keeps_writes_whole = true });
    end_transcript(&whole);
    end_transcript(&cut);
    assert_same_text(buf_text(&cut.log), buf_text(&whole.log));
}
