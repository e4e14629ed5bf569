# `make install`, `make uninstall` and `make deb`. The scripts take PREFIX and DESTDIR from the
# environment, so that a path may hold any character.

export PREFIX ?= /usr/local
export DESTDIR

# A package is compiled with the distribution's flags, and so apart from the usual build. Ubuntu's
# have link-time optimisation, which sees through neither --wrap nor the assembly that embeds files.
DEB_BUILD ?= $(BUILD)/packaged
DEB_OPTIONS = DEB_BUILD_MAINT_OPTIONS='hardening=+all optimize=-lto'
DEB_FLAGS = $(foreach name,CFLAGS CPPFLAGS LDFLAGS, \
              $(name)="$$($(DEB_OPTIONS) dpkg-buildflags --get $(name))")

.PHONY: install uninstall deb
install: all
	@.make/package/install.sh install $(BUILD)

uninstall:
	@.make/package/install.sh uninstall

deb:
	@$(SETUP) install build deb
	+@$(DEB_FLAGS) $(AGAIN) -s BUILD=$(DEB_BUILD) all
	@.make/package/deb.sh $(DEB_BUILD) $(BUILD)
