# make [MODEL=checkpoint.h5] [PRECISION=float32]    builds build/vocoder
# make speak [WAV=speech.wav]                       also runs it, and writes build/out.wav
MODEL ?= lpcnet.h5
PRECISION ?= int8
WAV ?= speech.wav
BUILD ?= build
CFLAGS ?= -O2
ANALYSIS := analysis.c envelope.c

# sed keeps a path with spaces in one piece.
include $(shell nnetgen --makefile | sed 's/ /\\ /g')

$(call nnetgen_add_model,lpcnet,$(MODEL),$(BUILD),--precision $(PRECISION) --on-demand dual_fc)

SOURCES := main.c synthesis.c $(ANALYSIS) ../common/wav.c
$(BUILD)/vocoder: $(SOURCES) $(wildcard *.h) $(lpcnet_HEADER) $(lpcnet_OBJECTS)
	$(CC) $(CFLAGS) -I$(BUILD) -I../common $(SOURCES) $(lpcnet_OBJECTS) -lm -o $@

$(BUILD)/dump_features: dump_features.c $(ANALYSIS) $(wildcard *.h)
	mkdir -p $(BUILD)
	$(CC) $(CFLAGS) $< $(ANALYSIS) -lm -o $@

.PHONY: speak
speak: $(BUILD)/vocoder
	$(BUILD)/vocoder "$(WAV)" $(BUILD)/out.wav
