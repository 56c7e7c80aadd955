# A user's project, with plain make. STATIC=true links statically.

ifeq ($(STATIC),true)
LDFLAGS += -static
kind = --static
endif
CFLAGS += $(shell pkg-config --cflags jitmem)
LDLIBS += $(shell pkg-config --libs $(kind) jitmem)

answer: answer.c
