# `make` builds build/overdrive.wasm. On Debian it needs clang, lld, wasi-libc and
# libclang-rt-dev-wasm32.
WASM_CC ?= clang --target=wasm32-wasi

build/overdrive.wasm: voices.c overdrive.keras
	nnetgen overdrive.keras -o build --shared-scratch
	$(WASM_CC) -O2 -msimd128 -mexec-model=reactor -Wl,--strip-all -Ibuild voices.c build/*.c -o $@
