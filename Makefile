VERSION := 0.1.0

BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell PATH="$$PATH:/usr/sbin" command -v bpftool) bpftool)

LIBRARIES := libbpf jansson libevent_core libevent_extra yaml-0.1 libsystemd libmariadb libcurl \
	ncursesw
# CI sets WERROR. For a user, a newer compiler's warning must not stop the build.
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wformat=2 -Wno-unused-parameter
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
USER_FLAGS := -std=gnu11 -pthread -D_GNU_SOURCE -DCURFEW_VERSION='"$(VERSION)"' $(WARNINGS) \
	-Iinclude -Iuser -isystem $(BUILD)/skeleton \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
LDLIBS := -pthread -lm $(shell pkg-config --libs $(LIBRARIES))
# The BPF programs are for the processor that CC compiles for.
TRIPLET := $(shell $(CC) -dumpmachine)
BPF_FLAGS := -std=gnu11 -target bpf -mcpu=v3 -O2 -g $(WARNINGS) \
	-Wno-unused-function -D__$(firstword $(subst -, ,$(TRIPLET)))__ -Iinclude -Ibpf \
	-fdebug-prefix-map=$(CURDIR)=. -idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch)

BPF_SOURCES := $(wildcard bpf/*.bpf.c)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
SKELETON := $(BUILD)/skeleton/curfew.skel.h
USER_SOURCES := $(wildcard user/*/*.c)
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: all arm64 clean
.DELETE_ON_ERROR:

all: $(BUILD)/curfew

$(BUILD)/bpf/%.o: bpf/%.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/curfew.bpf.o: $(BPF_OBJECTS)
	$(BPFTOOL) gen object $@ $^

$(SKELETON): $(BUILD)/curfew.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name curfew_bpf > $@

$(BUILD)/user/%.o: user/%.c | $(SKELETON)
	@mkdir -p $(@D)
	$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/curfew: $(USER_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,now $^ $(LDLIBS) -o $@

# The cross compiler would take its own C headers first, which may be of another version.
ARM64 := $(abspath $(BUILD))/arm64
MAKE_ARM64 = GOARCH=arm64 PKG_CONFIG_SYSROOT_DIR=$(ARM64)/sysroot \
	PKG_CONFIG_LIBDIR=$(ARM64)/sysroot/usr/lib/aarch64-linux-gnu/pkgconfig \
	$(MAKE) BUILD=$(ARM64) SYSROOT=$(ARM64)/sysroot CC='aarch64-linux-gnu-gcc \
	--sysroot=$(ARM64)/sysroot -isystem =/usr/include/aarch64-linux-gnu -isystem =/usr/include'

$(ARM64)/sysroot:
	scripts/fetch-arm64 $(@D)

arm64: $(ARM64)/sysroot
	+$(MAKE_ARM64) all

clean:
	rm -rf $(BUILD)

-include $(BPF_OBJECTS:.o=.d) $(USER_OBJECTS:.o=.d)
include scripts/install.mk tests/tests.mk
