/* Edits that keep a message's length, since they are made in the server's own read buffer. */
#pragma once

#include "base/text.h"

/* Overwrites a message with a notification that does nothing, or if none fits with spaces, keeping
 * its first `fixed` bytes. False, with nothing changed, if no such notification starts so. */
bool rewrite_as_harmless(char *message, size_t len, size_t fixed);

/* Whether rewrite_as_harmless() has room for a notification. */
bool rewrite_has_room(size_t len);

/* Turns the bytes from `start` to `end`, which are one element or member of a container inside
 * `json`, and one comma beside them, into spaces. Returns the offset of the first that changed. */
size_t rewrite_blank_item(char *json, size_t start, size_t end);

/* Makes all but the first `fixed` bytes something that no parser accepts as the end of a value. */
void rewrite_spoil(char *message, size_t len, size_t fixed);
