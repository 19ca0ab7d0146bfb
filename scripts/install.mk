# Installation and the Debian package. The Makefile at the top includes this.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
SYSCONFDIR ?= $(PREFIX)/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system

.PHONY: install uninstall deb

DOCDIR = $(DATADIR)/doc/curfew
DOCS := $(wildcard docs/*.md docs/*.svg docs/examples/*)

# The README and the changelog are installed beside the other pages, so links lose a directory.
FILL_IN = sed -e 's|@BINDIR@|$(BINDIR)|g' -e 's|@DATADIR@|$(DATADIR)|g' \
	-e 's|@SYSCONFDIR@|$(SYSCONFDIR)|g' -e 's|](docs/|](|g' -e 's|](\.\./|](|g'

# What is installed. Each calls $(1) with a source and its destination.
define each_copy
$(call $(1),scripts/system/completion.bash,$(DATADIR)/bash-completion/completions/curfew.bash)
$(call $(1),scripts/system/curfew.service.in,$(UNITDIR)/curfew.service)
$(foreach file,README.md CHANGELOG.md $(DOCS),$(call $(1),$(file),$(DOCDIR)/$(file:docs/%=%))
)
endef

define each_page
$(call $(1),docs/man/curfew.8.scd,$(DATADIR)/man/man8/curfew.8)
$(call $(1),docs/man/curfew-policy.5.scd,$(DATADIR)/man/man5/curfew-policy.5)
endef

define each_setting
$(call $(1),docs/examples/policy.yaml,$(SYSCONFDIR)/curfew/policy.yaml)
$(call $(1),scripts/system/logrotate.conf,$(SYSCONFDIR)/logrotate.d/curfew-events)
endef

# These write straight to the destination, so `sudo make install` leaves nothing of root's here.
create = install -D -m 644 /dev/null "$(DESTDIR)$(1)"
install_copy = $(call create,$(2)) && $(FILL_IN) $(1) > "$(DESTDIR)$(2)"
install_page = $(call create,$(2)) && $(FILL_IN) $(1) | scdoc > "$(DESTDIR)$(2)"
install_setting = test -e "$(DESTDIR)$(2)" || install -D -m 644 $(1) "$(DESTDIR)$(2)"
remove = rm -f "$(DESTDIR)$(2)"
remove_unedited = ! cmp -s $(1) "$(DESTDIR)$(2)" || $(remove)

install: all
	install -D -m 755 $(BUILD)/curfew "$(DESTDIR)$(BINDIR)/curfew"
	$(call each_copy,install_copy)
	$(call each_page,install_page)
	$(call each_setting,install_setting)

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/curfew"
	$(call each_copy,remove)
	$(call each_page,remove)
	$(call each_setting,remove_unedited)
	for directory in "$(DESTDIR)$(DOCDIR)/examples" "$(DESTDIR)$(DOCDIR)" \
		"$(DESTDIR)$(SYSCONFDIR)/curfew"; do \
		test ! -d "$$directory" || rmdir --ignore-fail-on-non-empty "$$directory"; \
	done

deb:
	scripts/build-deb $(VERSION) $(BUILD)
