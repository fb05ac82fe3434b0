description: Admits only well-formed Notion ids, keeps credentials out of pages, and asks before deleting
presets: [baseline]
tags:
  private: [API-get-*, API-retrieve-*, API-query-*, API-post-search]
tools:
  API-*:
    rate: 180/min
    arguments:
      /**: {no_secret: true}
      # The server puts these into the path of its request.
      /page_id: &id {regex: "^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$"}
      /block_id: *id
      /user_id: *id
      /database_id: *id
      /data_source_id: *id
      /property_id: {regex: "^(?!(\\.|%2[eE])+$)[^/?#\\\\]+$"}
  API-delete-a-block: {approval: true}
  # These would delete without the approval.
  API-patch-page: &no_trash
    arguments:
      /archived: {equals: false}
      /in_trash: {equals: false}
  API-update-a-block: *no_trash
