description: Keeps paths within the entry's roots and away from credentials, through symbolic links
presets: [baseline]
tags:
  private: [read_file, read_text_file, read_media_file, read_multiple_files]
  file_writers: [write_file, edit_file, move_file, copy_file, create_directory]
  file_readers: [list_directory, list_directory_with_sizes, directory_tree, search_files,
                 get_file_info, read_file, read_text_file, read_media_file, read_multiple_files]
tools:
  "*":
    arguments:
      /**/path/**: &path
        within: roots
        deny_paths:
          - "*/.ssh/*"
          - "*/.gnupg/*"
          - "*/.aws/*"
          - "*/.azure/*"
          - "*/.config/gcloud/*"
          - "*/.kube/*"
          - "*/.docker/config.json"
          - "*/.git-credentials"
          - "*/.netrc"
          - "*/.pgpass"
          - "*/.pypirc"
          - "*/.env"
          - "*/.env.local"
          - "*/.env.production"
          - "*/etc/shadow*"
          - "*/etc/gshadow*"
          - "*/etc/ssh/*_key"
          - "*/run/secrets/*"
          - /proc/*
      /**/paths/**: *path
      /**/*_path/**: *path
      /**/*_paths/**: *path
      /**/*filePath/**: *path
      /**/*filePaths/**: *path
      /**/*dirPath: *path
      /**/outputPath: *path
      /**/directory: *path
      /**/saveTo: *path
  move_file:
    arguments: &two_paths
      /**/source: *path
      /**/destination: *path
    preview: {op: move, path: /source, to: /destination}
  copy_file: {arguments: *two_paths}
  # The official server takes a relative path from its allowed directories, which we cannot know.
  tag:file_readers:
    arguments:
      /**/path: &absolute {glob: ["/*", "~*"]}
      /**/paths/**: *absolute
  # Writing one of these makes another program run what was written.
  tag:file_writers:
    arguments:
      /**/path: &not_run
        <<: *absolute
        deny_paths:
          - "*/.git/*"
          - "*/.bashrc"
          - "*/.bash_profile"
          - "*/.profile"
          - "*/.zshrc"
          - "*/.gitconfig"
          - "*/.config/systemd/*"
          - "*/.config/autostart/*"
          - /etc/*
      /**/source: *not_run
      /**/destination: *not_run
  # What the official server does. Idle unless the entry has `preview: {repository: DIR}`.
  write_file:
    preview: {op: write, path: /path, content: /content}
  edit_file:
    preview: {op: edit, path: /path, old: /edits/*/oldText, new: /edits/*/newText, unless: /dryRun}
  create_directory:
    preview: {op: mkdir, path: /path}
resources:
  # The next selector would miss a scheme in capitals, or one after a space.
  "*":
    arguments:
      /uri: {regex: "^[a-z][a-z0-9+.-]*:"}
  file:*:
    arguments:
      /uri: *path
