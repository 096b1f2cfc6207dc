# make [TARGET=cortex-m4] [PRECISION=int8]        builds build/TARGET-PRECISION/detect
# make TARGET=cortex-m0 PRECISION=integer         the same, with generated code that needs no floats
# make run WAV=speech.wav [TARGET=...]            runs it, under QEMU for a Cortex-M
# make check-vad [TARGET=...]                     compares the generated C with the model
TARGET ?= generic
PRECISION ?= float32
CFLAGS ?= -O2
BUILD := build/$(TARGET)-$(PRECISION)
SOURCES := main.c ../common/wav.c

ifeq ($(PRECISION),integer)
OPTIONS := --activations int8 --calibrate calibration.wav
else
OPTIONS := --precision $(PRECISION)
endif

ifeq ($(TARGET),cortex-m4)
CC := arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard
BOARD := mps2-an386
else ifeq ($(TARGET),cortex-m0)
CC := arm-none-eabi-gcc -mthumb -mcpu=cortex-m0 -mfloat-abi=soft
BOARD := microbit -global nrf51-soc.sram-size=4194304
else ifneq ($(TARGET),generic)
$(error TARGET must be generic, cortex-m4 or cortex-m0)
endif

ifeq ($(TARGET),generic)
RUN = $(BUILD)/detect "$(WAV)"
else
SOURCES += cortex_m.c
LDFLAGS := --specs=rdimon.specs -Wl,--section-start=.vectors=0,-Tdata=0x20000000
# The inner quotes are for newlib, which splits the command line again.
RUN = qemu-system-arm -M $(BOARD) -display none -monitor none -serial none -semihosting \
  -nic none -kernel $(BUILD)/detect -append "\"$(WAV)\""
endif

include $(shell nnetgen --makefile | sed 's/ /\\ /g')

$(call nnetgen_add_model,vad,vad.keras,$(BUILD),--front-end features.json --target $(TARGET) $(OPTIONS))

$(BUILD)/detect: $(SOURCES) ../common/wav.h $(vad_HEADER) $(vad_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -I$(BUILD) -I../common $(SOURCES) $(vad_OBJECTS) -lm -o $@

.PHONY: run
run: $(BUILD)/detect
	@$(RUN)
