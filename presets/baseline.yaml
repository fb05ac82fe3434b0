description: Refuses credential files and cloud metadata addresses, and no ordinary call
# Nothing here looks at the file system or at content, so it costs little on any server.
tools:
  "*":
    arguments:
      /**/*url/**: &address {url: not_metadata}
      /**/*urls/**: *address
      /**/*uri/**: *address
      /**/endpoint: *address
      /**/*path/**: &path
        deny_paths: &credentials
          resolve: false
          globs:
            - "*/.ssh/*"
            - "*/.gnupg/*"
            - "*/.aws/credentials"
            - "*/.config/gcloud/*"
            - "*/.azure/*token*"
            - "*/.kube/config"
            - "*/.docker/config.json"
            - "*/.git-credentials"
            - "*/.netrc"
            - "*/.pgpass"
            - /etc/shadow*
            - /etc/gshadow*
            - /etc/ssh/*_key
            - /proc/*/environ
            - /run/secrets/*
            - /var/run/secrets/*
      /**/*paths/**: *path
      /**/filename: *path
  move_file: &two_paths
    arguments:
      /**/source: *path
      /**/destination: *path
  copy_file: *two_paths
resources:
  "*":
    arguments:
      /uri: {url: not_metadata, deny_paths: *credentials}
http:
  rebinding: deny
