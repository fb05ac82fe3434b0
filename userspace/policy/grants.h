/* Signed approvals, which travel with the policy to gates that the operator cannot reach:
 *
 *     callgate-grant-1.EXPIRY.NONCE.CALL.SIGNATURE
 *
 * EXPIRY is in Unix seconds and the rest is hex. CALL is the SHA-256 that approvals.c makes of the
 * identity, the tool and the arguments. SIGNATURE is Ed25519, over all before its dot. */
#pragma once

#include "policy/guard.h"

/* `pem` is an unencrypted private key. Returns 0, -EKEYREJECTED if it is not that or not Ed25519,
 * -EINVAL if `call` is not a digest's text, or -ENOMEM. */
int grant_sign(struct text pem, struct text call, uint64_t until_unix_s, struct buf *out);

/* Logs an error if the policy has grants, and nobody who could have signed them. */
int grants_verify(const struct policy *policy);

/* One for this call that is signed, current and unused, or NULL. */
const struct grant *grants_find(const struct call *call, const struct digest *digest);

/* False if that could not be remembered. */
bool grant_spend(const struct grant *grant, struct ledger *ledger);

void grants_sweep(struct ledger *ledger, struct moment now);
