PREFIX ?= /usr/local
DIST := whistler-$(shell uname -m)

# The binary finds its plugins from its own place, so the tree can be moved.
install: all
	install -D $(BUILD)/bin/whistler "$(DESTDIR)$(PREFIX)/bin/whistler"
	$(if $(wildcard $(BUILD)/lib/whistler/*.so),install -D -t "$(DESTDIR)$(PREFIX)/lib/whistler" $(BUILD)/lib/whistler/*.so)
	install -d "$(DESTDIR)$(PREFIX)/share/doc/whistler" "$(DESTDIR)$(PREFIX)/share/whistler"
	$(BUILD)/bin/whistler scripts/annotations.lua >"$(DESTDIR)$(PREFIX)/share/whistler/ws.lua"
	cp -R README.md LICENSE docs $(wildcard examples) "$(DESTDIR)$(PREFIX)/share/doc/whistler"

dist: all
	rm -rf $(BUILD)/$(DIST)
	@$(MAKE) --no-print-directory install DESTDIR= PREFIX=$(BUILD)/$(DIST)
	strip --strip-debug $(BUILD)/$(DIST)/bin/whistler
	scripts/copy-libraries.sh $(BUILD)/$(DIST)/lib $(BUILD)/bin/whistler $(BUILD)/lib/whistler/plot.so $(HDF5_PLUGIN)
	tar -C $(BUILD) -czf $(BUILD)/$(DIST).tar.gz $(DIST)
	@echo "Unpack $(BUILD)/$(DIST).tar.gz anywhere on your own nodes and run $(DIST)/bin/whistler."

.PHONY: install dist
