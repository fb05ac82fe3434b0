description: Refuses every tool that does not call itself read-only, or whose name says that it writes
presets: [baseline, database]
tags:
  # A server's own hints can be wrong, so names count too.
  writing:
    [
      write*, edit*, create*, update*, delete*, remove*, move*, rename*, insert*, drop*, set_*,
      put_*, patch*, post_*, send*, upload*, push*, merge*, kill*, install*,
      "*_write", "*_create", "*_update", "*_delete", "*_remove",
      git_add, git_commit, git_checkout, git_create_branch, git_init, git_push, git_reset,
    ]
tools:
  hint:writes: deny
  tag:writing: deny
  # These call themselves read-only, and save their result wherever this argument says.
  browser_*:
    arguments:
      /filename: {forbid: true, nullable: true}
