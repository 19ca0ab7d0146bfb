# curfew's policy: see curfew-policy(5). As installed, it reports unanswered dials and dead peers
# on the whole host, and aborts nothing.
#
# After an edit:  curfew reload --dry-run   says what would be aborted right now
#                 systemctl reload curfew   puts the file in force
version: 1
rules:
  # The first match wins, so rules for single services go here, above the one that matches all.
  #
  # - name: orders-db
  #   match: {unit: orders, to: ":3306"}
  #   mode: observe
  #   connect: 1s
  #   response: 1500ms

  - name: watch
    match: {to: "::/0"}   # every address, IPv4 too
    mode: observe
    connect: 10s
    ack: 20s
