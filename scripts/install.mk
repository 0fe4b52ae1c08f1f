PREFIX ?= /usr/local
DIST := whistler-$(shell uname -m)

# What whistler prints from its own declarations.
SHARED := $(addprefix $(BUILD)/share/,whistler/ws.lua man/man1/whistler.1 bash-completion/completions/whistler zsh/site-functions/_whistler)
$(BUILD)/share/whistler/%: SCRIPT := scripts/annotations.lua
$(BUILD)/share/man/%: SCRIPT := scripts/command-line.lua --print man
$(BUILD)/share/bash-completion/%: SCRIPT := scripts/command-line.lua --print bash
$(BUILD)/share/zsh/%: SCRIPT := scripts/command-line.lua --print zsh

$(SHARED): $(BUILD)/bin/whistler scripts/annotations.lua scripts/command-line.lua
	@mkdir -p $(@D)
	$< --no-record $(SCRIPT) >$@.part && mv $@.part $@

# The binary finds its plugins from its own place, so the tree can be moved.
install: all $(SHARED)
	install -D $(BUILD)/bin/whistler "$(DESTDIR)$(PREFIX)/bin/whistler"
	install -D -t "$(DESTDIR)$(PREFIX)/lib/whistler" $(BUILD)/lib/whistler/*.so
	for file in $(SHARED:$(BUILD)/%=%); do install -D -m 644 $(BUILD)/$$file "$(DESTDIR)$(PREFIX)/$$file" || exit; done
	install -d "$(DESTDIR)$(PREFIX)/share/doc/whistler"
	cp -R README.md CHANGELOG.md LICENSE docs examples "$(DESTDIR)$(PREFIX)/share/doc/whistler"

# The plugins for MPI and HDF5 use the node's own libraries, if it has them.
dist: all
	rm -rf $(BUILD)/$(DIST)
	@$(MAKE) --no-print-directory install DESTDIR= PREFIX=$(BUILD)/$(DIST)
	strip --strip-debug $(BUILD)/$(DIST)/bin/whistler $(BUILD)/$(DIST)/lib/whistler/plot.so
	scripts/copy-libraries.sh $(BUILD)/$(DIST)/lib $(BUILD)/bin/whistler $(BUILD)/lib/whistler/plot.so $(ZEROMQ_PLUGIN)
	tar -C $(BUILD) -czf $(BUILD)/$(DIST).tar.gz $(DIST)
	@echo "Unpack $(BUILD)/$(DIST).tar.gz anywhere on your own nodes and run $(DIST)/bin/whistler."

.PHONY: install dist
