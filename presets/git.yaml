description: Keeps git tools within the entry's roots, and options and shell syntax out of their refs
presets: [baseline]
tools:
  git_*:
    arguments:
      /**/repo_path: &repository {within: roots, no_option: true}
      /**/repoPath: *repository
      /**/targetPath: *repository
      /**/localPath: *repository
      /**/*ref: &name {no_option: true, no_shell: true}
      /**/*refs/**: *name
      /**/*branch: *name
      /**/*name: *name
      /**/*hash: *name
      /**/*commit: *name
      /**/*timestamp: *name
      /**/*contains: *name
      /**/target: *name
      /**/source: *name
      /**/revision: *name
      /**/object: *name
      /**/remote: *name
      /**/upstream: *name
      /**/startPoint: *name
      /**/path: {no_option: true}
      /**/files/**: {no_option: true}
      # Git's other transports read local files or run a command.
      /**/*url:
        regex: "^(https://|ssh://|git@)[^-]"
        no_option: true
        no_shell: true
      /**/force: {equals: false}
  # In other tools `path` is a file of the repository.
  git_init: &takes_repository
    arguments:
      /**/path: {within: roots}
  git_set_working_dir: *takes_repository
