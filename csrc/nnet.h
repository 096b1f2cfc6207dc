/* The nnetgen runtime: build switches and types. SPDX-License-Identifier: BSD-3-Clause
 *
 * Switches for your build:
 *   NNET_NO_DISPATCH       Use only the instructions that the compiler's flags allow.
 *   NNET_PATH              Use one of the paths below, without asking the processor. For example:
 *                          -DNNET_PATH=NNET_AVX2
 *   NNET_PORTABLE          Use plain C, whatever the processor offers.
 *   NNET_SHARE_KERNELS     Keep one copy of each kernel rather than one per layer. -Os implies it.
 *   NNET_WEIGHTS_SECTION   Follows the name of each weight array, to place it. For example:
 *                          -D'NNET_WEIGHTS_SECTION=__attribute__((section(".qspi")))' */
#ifndef NNET_RUNTIME_H
#define NNET_RUNTIME_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

/* Changes whenever generated code and the runtime stop fitting together. */
#define NNET_FORMAT_VERSION 4

/* The paths that `init` chooses from. Each has the bits of those that it builds on, and a larger
 * one is faster. */
#define NNET_BASELINE 0x00 /* whatever the compiler's flags allow */
#define NNET_AVX2 0x01     /* with FMA and F16C */
#define NNET_AVX_VNNI 0x03
#define NNET_AVX512 0x05 /* F, BW, DQ and VL */
#define NNET_AVX512_VNNI 0x0d
#define NNET_DOTPROD 0x10 /* of AArch64 */

#if defined(__SIZEOF_INT__) && __SIZEOF_INT__ < 4
#error "This code needs a 32-bit or 64-bit processor."
#endif

/* A Teensy 4 copies all other constants into RAM when it starts. */
#if !defined(NNET_WEIGHTS_SECTION) && defined(TEENSYDUINO) && defined(__IMXRT1062__)
#define NNET_WEIGHTS_SECTION __attribute__((section(".progmem.nnetgen")))
#endif
#ifndef NNET_WEIGHTS_SECTION
#define NNET_WEIGHTS_SECTION
#endif

/* Assembly reads weights as whole words. Any further alignment only makes them faster to read. */
#if defined(__GNUC__)
#define NNET_ALIGNED(bytes) __attribute__((aligned(bytes)))
#elif defined(_MSC_VER)
#define NNET_ALIGNED(bytes) __declspec(align(bytes))
#else
#define NNET_ALIGNED(bytes)
#endif

/* -ffast-math promises that no value is infinite, so there the largest float stands in. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#define NNET_INFINITY FLT_MAX
#else
#define NNET_INFINITY INFINITY
#endif

/* Outputs that a matrix stores side by side, for every instruction set. */
#define NNET_PANEL 16

/* Generated code lists in NNET_FEATURES what it uses of all that follows. The rest compiles to
 * nothing, and its kernels are left out. First, the ways to store a matrix: */
#define NNET_FLOAT32 (1 << 0)
#define NNET_FLOAT16 (1 << 1)
#define NNET_INT8 (1 << 2)
#define NNET_DENSE (1 << 3)
#define NNET_DENSE_AND_ROWS (1 << 4)
#define NNET_DENSE_8X16 (1 << 5)
#define NNET_BLOCKS_16X1 (1 << 6)
#define NNET_BLOCKS_8X4 (1 << 7)
#define NNET_ROWS (1 << 24)

/* The activations that matmuls and gates apply themselves. */
#define NNET_IDENTITY (1 << 8)
#define NNET_RELU (1 << 9)
#define NNET_RELU6 (1 << 10)
#define NNET_TANH (1 << 11)
#define NNET_COARSE_TANH (1 << 25)
#define NNET_SIGMOID (1 << 12)
#define NNET_HARD_SIGMOID (1 << 13) /* clip(0.2 x + 0.5, 0, 1) */

/* The instruction sets that the compiler's flags may choose from. */
#define NNET_X86 (1 << 14)
#define NNET_NEON (1 << 15)
#define NNET_HELIUM (1 << 16)
#define NNET_ARM_DSP (1 << 17) /* the DSP and FPU instructions of a Cortex-M4, M7 or M33 */
#define NNET_WASM (1 << 23)

/* Queues that hold something other than floats. */
#define NNET_INTEGER_QUEUES (1 << 18)

/* How a quantised model lays its int8 matrices out: in tiles of so many outputs by so many inputs,
 * as [output tile][input tile][output][input], padded with zeros. A model has one of these. */
#define NNET_TILES_16X4 (1 << 19)
#define NNET_TILES_8X16 (1 << 20)
#define NNET_TILES_2X4 (1 << 21)
#define NNET_TILES_4X1 (1 << 22) /* whose weights are unsigned */

/* Element types, for the kernels that take any. A bool is a uint8_t that holds 0 or 1. */
enum {
  NNET_F32,
  NNET_I8,
  NNET_U8,
  NNET_I16,
  NNET_U16,
  NNET_I32,
  NNET_U32,
  NNET_I64,
  NNET_U64,
  NNET_BOOL
};

/* Reductions. */
enum { NNET_SUM, NNET_MEAN, NNET_MAX, NNET_MIN, NNET_PRODUCT, NNET_FIRST, NNET_LAST };

/* out = activation(in * weights + bias + addend). Arrays of one value per output are padded to
 * whole panels. `values` has one of these layouts:
 *
 *   NNET_DENSE           [panel][input][16], or in int8 [panel][input / 4][16][4].
 *   NNET_DENSE_AND_ROWS  The same for whole panels, then each further output's own row, padded
 *                        to a multiple of 16 inputs. Not in int8.
 *   NNET_DENSE_8X16      [output / 8][input / 16][8][16], padded to whole panels. Only in int8.
 *   NNET_ROWS            [output][input], padded to a multiple of 16 inputs. Only for getters.
 *   NNET_BLOCKS_16X1     [block][16]. For each panel, in any order, `blocks` has the number of
 *                        pairs of blocks, the first output / 8 of each half of the panel, and then
 *                        each block's first input.
 *   NNET_BLOCKS_8X4      [block][8][4]. The same, but a pair has one block for each half. */
typedef struct {
  int type, layout, inputs, outputs, activation;
  const void *values;
  const float *bias;      /* or NULL */
  const float *scales;    /* float16 and int8: weight = value * scale, by output */
  const float *sums;      /* int8: the sum of each output's values */
  const uint16_t *blocks; /* sparse layouts */
  const float *diagonal;  /* or NULL. Output j also gets diagonal[j] * in[j % inputs]. */
  int cannot_saturate;    /* int8: 255 times any two neighbouring values add up within int16 */
} nnet_matrix;

/* A window sliding over rows of `width` pixels of `channels` values. */
typedef struct {
  int height, width, channels;
  int row_pitch;              /* values from one row to the next */
  int out_width;              /* positions along a row */
  int size_y, size_x;         /* taps */
  int stride_y, stride_x;     /* from one position to the next */
  int dilation_y, dilation_x; /* from one tap to the next */
  int left;                   /* padding before each row */
  int ring;                   /* rows wrap around at `height`, where otherwise padding lies */
  int kept;                   /* if not 0, only so many rows are there, with row r at r % kept */
} nnet_window;

/* The weights of a quantised matmul. */
typedef struct {
  int inputs, outputs;
  int32_t zero_point;
  const int8_t *values;
} nnet_int8_matrix;

/* Turns a quantised layer's sums into its output. Each is multiplied by multiplier * 2^(shift -
 * 31), gets the zero point added, and is clamped. */
typedef struct {
  int type; /* of the output */
  int32_t zero_point, low, high;
  int is_small; /* every shift is below -1, which allows a shorter way to round */
  int is_wide;  /* sums have 64 bits */
  int pitch;
  /* Rows that lie `pitch` apart: the biases, the multipliers, the shifts and, if `is_wide`, the
   * upper halves of the biases. */
  const int32_t *channels;
} nnet_epilogue;

/* The same for a whole tensor, after an operand's zero point has been taken off. */
typedef struct {
  int32_t input_zero_point, multiplier, shift, zero_point, low, high;
} nnet_rescaling;

/* A function as 513 points, which span int16's range. Its argument is first divided by 2^shift. */
typedef struct {
  int32_t shift;
  const int16_t *values;
} nnet_sampled_function;

/* The recent steps of a stream, kept in a ring for a window that slides over them. */
typedef struct {
  int type;                /* of its elements */
  int capacity, width;     /* rows in the ring, and elements in a row */
  int span, stride;        /* of the window */
  int before;              /* rows of padding at the start; negative to skip rows */
  int first_tick, padding; /* a flush adds one row of padding on each of these ticks */
  float fill;              /* what padding holds */
  int64_t integer_fill;    /* the same, unless the elements are floats */
} nnet_queue;

#endif
