# libatdb_preload needs only libc, and exports only what it intercepts, without symbol versions so
# that it stands in front of any. It is loaded into other people's programs, so it is never
# sanitized: a sanitized build makes it in a plain one of its own.

PRELOAD := $(BUILD)/lib/libatdb_preload.so

# See src/preload/old_libc.c, whose names are those of 64-bit offsets.
INCLUDES += -D_FILE_OFFSET_BITS=64
WRAPPED = $(shell nm $(filter %/old_libc.o,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')

ifdef SANITIZE
.PHONY: $(PRELOAD)
$(PRELOAD):
	+@$(AGAIN) -s BUILD=$(BUILD)/plain SANITIZE= $(BUILD)/plain/lib/$(@F)
	@mkdir -p $(@D) && cp -u $(BUILD)/plain/lib/$(@F) $@
else
# Other models of thread-local storage link to glibc's loader, which musl's programs lack. Frames are
# limited since they lie on the job's stacks, which may be small.
$(BUILD)/obj/src/preload/%.o: override CPPFLAGS += -fvisibility=default -ftls-model=initial-exec \
    -Wframe-larger-than=6144

$(PRELOAD): $(call objects,src/preload) $(call archives,src/gpu src/ipc src/problem src/base) \
    src/preload/preload.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-z,defs -Wl,-z,nodelete -Wl,--version-script=$(filter %.map,$^) -o $@ \
	    $(filter-out %.map,$^) $(WRAPPED) -ldl
endif
