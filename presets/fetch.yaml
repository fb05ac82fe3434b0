description: Admits only public http and https URLs that carry no credential
presets: [baseline]
tags:
  outbound: [fetch, fetch_*, "*_fetch", http_*, webpage-to-markdown]
tools:
  "*":
    arguments:
      /**/*url/**: &address {url: public, no_secret: true}
      /**/*urls/**: *address
  tag:outbound:
    arguments:
      /**/*uri: *address
      /**/endpoint: *address
