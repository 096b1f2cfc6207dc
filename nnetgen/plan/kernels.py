"""The runtime's kernels and enumerators. Generated code calls nothing that is not declared here.

A kernel reads its `const` arrays and writes the others. A test holds each declaration against csrc.
"""

import re
from dataclasses import dataclass

from nnetgen.ir import IDENTITY, Activation, DType, ops


@dataclass(frozen=True)
class Parameter:
    ctype: str
    name: str

    @property
    def is_written(self) -> bool:
        return self.ctype.endswith("*") and not self.ctype.startswith("const")


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    header: str
    result: str
    parameters: tuple[Parameter, ...]
    # The inputs that `out` may be. An input with a parameter NAME_step must then have a step of 1.
    may_overwrite: tuple[str, ...]


def _kernel(header: str, declaration: str, may_overwrite: str = "") -> Kernel:
    result, name, listed = re.findall(r"(\w+) (\w+)\((.*)\)", declaration)[0]
    pairs = re.findall(r"(\w[\w ]*?(?: \*)?) ?(\w+)(?:, |$)", listed)
    parameters = tuple(Parameter(ctype, parameter) for ctype, parameter in pairs)
    return Kernel(name, header, result, parameters, tuple(may_overwrite.split()))


def _unary(name: str, *parameters: str, header: str = "nnet_unary.h") -> Kernel:
    floats = "".join(f", float {parameter}" for parameter in parameters)
    return _kernel(header, f"void {name}(float *out, const float *in, int n{floats})", "in")


def _binary(name: str) -> Kernel:
    operands = "const float *a, int a_step, const float *b, int b_step"
    return _kernel("nnet_binary.h", f"void {name}(float *out, {operands}, int n)", "a b")


ACTIVATIONS = {
    "identity": _unary("nnet_copy", header="nnet_copy.h"),
    "relu": _unary("nnet_relu"),
    "leaky_relu": _unary("nnet_leaky_relu", "slope"),
    "clip": _unary("nnet_clip", "low", "high"),
    "sigmoid": _unary("nnet_sigmoid"),
    "tanh": _unary("nnet_tanh"),
    "coarse_tanh": _unary("nnet_coarse_tanh"),
    "affine": _unary("nnet_affine", "slope", "offset"),
    "scaled_tanh": _unary("nnet_scaled_tanh", "gain", "slope"),
    "exp": _unary("nnet_exp"),
    "hard_sigmoid": _unary("nnet_hard_sigmoid", "slope", "offset"),
    "silu": _unary("nnet_silu"),
    "hard_silu": _unary("nnet_hard_silu"),
    "elu": _unary("nnet_elu", "alpha", "scale"),
    "gelu": _unary("nnet_gelu"),
    "gelu_tanh": _unary("nnet_gelu_tanh"),
    "softsign": _unary("nnet_softsign"),
    "threshold": _unary("nnet_threshold", "threshold", "otherwise"),
    "hard_shrink": _unary("nnet_hard_shrink", "threshold"),
    "soft_shrink": _unary("nnet_soft_shrink", "threshold"),
    "abs": _unary("nnet_abs"),
    "square": _unary("nnet_square"),
    "celu": _unary("nnet_celu", "alpha"),
    "softplus": _unary("nnet_softplus"),
    "mish": _unary("nnet_mish"),
    "log_sigmoid": _unary("nnet_log_sigmoid"),
    "squareplus": _unary("nnet_squareplus", "b"),
    "sparse_plus": _unary("nnet_sparse_plus"),
    "tanh_shrink": _unary("nnet_tanh_shrink"),
    "one": _unary("nnet_one"),
    "sign": _unary("nnet_sign"),
    "sqrt": _unary("nnet_sqrt"),
    "expm1": _unary("nnet_expm1"),
    "log": _unary("nnet_log"),
    "log1p": _unary("nnet_log1p"),
    "erf": _unary("nnet_erf"),
    "erfc": _unary("nnet_erfc"),
    "log_ndtr": _unary("nnet_log_ndtr"),
    "sin": _unary("nnet_sin"),
    "cos": _unary("nnet_cos"),
    "tan": _unary("nnet_tan"),
    "asin": _unary("nnet_asin"),
    "acos": _unary("nnet_acos"),
    "atan": _unary("nnet_atan"),
    "sinh": _unary("nnet_sinh"),
    "cosh": _unary("nnet_cosh"),
    "asinh": _unary("nnet_asinh"),
    "acosh": _unary("nnet_acosh"),
    "atanh": _unary("nnet_atanh"),
    "floor": _unary("nnet_floor"),
    "ceil": _unary("nnet_ceil"),
    "round": _unary("nnet_round"),
    "trunc": _unary("nnet_trunc"),
    "round_to_float16": _unary("nnet_round_to_float16"),
    "round_to_bfloat16": _unary("nnet_round_to_bfloat16"),
    "softmax": _unary("nnet_softmax", header="nnet_reduce.h"),
    "log_softmax": _unary("nnet_log_softmax", header="nnet_reduce.h"),
    "sparsemax": _unary("nnet_sparsemax", header="nnet_reduce.h"),
}
BINARY: dict[ops.BinaryFunction, Kernel] = {
    "add": _binary("nnet_add"),
    "subtract": _binary("nnet_subtract"),
    "multiply": _binary("nnet_multiply"),
    "divide": _binary("nnet_divide"),
    "maximum": _binary("nnet_maximum"),
    "minimum": _binary("nnet_minimum"),
    "less": _binary("nnet_less"),
    "less_equal": _binary("nnet_less_equal"),
    "equal": _binary("nnet_equal"),
    "if_nonzero": _binary("nnet_if_nonzero"),
    "power": _binary("nnet_power"),
    "modulo": _binary("nnet_modulo"),
    "floor_divide": _binary("nnet_floor_divide"),
    "atan2": _binary("nnet_atan2"),
}

# fmt: off
MIN = _kernel("nnet.c", "int nnet_min(int a, int b)")
COPY = ACTIVATIONS["identity"]
STRIDED_COPY = _kernel("nnet_copy.h",
    "void nnet_strided_copy(float *out, int out_step, const float *in, int in_step, int n)")
FILL = _kernel("nnet_copy.h", "void nnet_fill(float *out, float value, int n)")

REDUCE = _kernel("nnet_reduce.h",
    "void nnet_reduce(int reduction, float *out, const float *in, int rows, int pitch, int n)")
ACCUMULATE = _kernel("nnet_reduce.h",
    "void nnet_accumulate(int reduction, float *total, float *lost, int32_t *seen, "
    "const float *in, int n)")
NORMALIZE = _kernel("nnet_reduce.h",
    "void nnet_normalize(float *out, const float *in, int n, float epsilon, int center)", "in")
GEMV_STRIDED = _kernel("nnet_reduce.h",
    "void nnet_gemv_strided(float *out, const float *a, const float *b, int depth, int pitch, "
    "int n)")

GEMV = _kernel("nnet_matmul.h",
    "void nnet_gemv(const nnet_matrix *m, float *out, const float *in, const float *addend, "
    "float *work)")
GEMV_ALTERNATING = _kernel("nnet_matmul.h",
    "void nnet_gemv_alternating(const nnet_matrix *m, float *out, const float *in, "
    "const float *addend, float *work, int32_t *direction)")
GEMM = _kernel("nnet_matmul.h",
    "void nnet_gemm(const nnet_matrix *m, float *out, int out_pitch, const float *in, "
    "int in_pitch, const float *addend, int addend_pitch, int rows, float *work)")

CLAMP_INDEX = _kernel("nnet_one_output.h", "int nnet_clamp_index(int index, int n)")
FIRST = _kernel("nnet_one_output.h", "float nnet_first(const float *values)")
ONE_OUTPUT = _kernel("nnet_one_output.h",
    "void nnet_one_output(float *out, const nnet_matrix *m, const float *in, int rows, int first, "
    "int more, const float *addend)")
ROUND_ROWS = _kernel("nnet_quantize_rows.h",
    "void nnet_round_rows(float *out, const float *in, int width, int n)")

ROW_OF_FLOAT = _kernel("nnet_lookup.h", "int nnet_row_of_float(const float *index, int rows)")
ROW_OF_INT32 = _kernel("nnet_lookup.h", "int nnet_row_of_int32(const int32_t *index, int rows)")
LOOKUP = _kernel("nnet_lookup.h",
    "void nnet_lookup(float *out, int row, const float *addend, int storage, const void *table, "
    "const float *scale, int n)", "addend")

LOOKUP_SUM = _kernel("nnet_lookup.h",
    "void nnet_lookup_sum(float *out, const float *addend, int storage, int n, " + ", ".join(
        f"int row_{x}, const void *{x}, const float *scale_{x}" for x in "abc") + ")", "addend")

IM2COL = _kernel("nnet_window.h",
    "void nnet_im2col(const nnet_window *w, float *out, const float *in, int top, int first, "
    "int count)")
CONV_STEP = _kernel("nnet_conv_step.h",
    "int nnet_conv_step(const nnet_matrix *m, const nnet_window *w, float *out, "
    "const float *ring, int top, int rows, float *ahead, int32_t *holds, int late)")
_PLANE = "const nnet_window *w, float *out, int out_pitch, const float *in, int top, int rows"
DEPTHWISE = _kernel("nnet_window.h",
    f"void nnet_depthwise({_PLANE}, const float *kernel, const float *bias, int activation)")
POOLS = {
    "max": _kernel("nnet_window.h", f"void nnet_max_pool({_PLANE})"),
    "mean": _kernel("nnet_window.h", f"void nnet_mean_pool({_PLANE})"),
}

RNN_STATE = _kernel("nnet_recurrent.h", "void nnet_rnn_state(float *state, const float *in, int n)")
GATED = _kernel("nnet_recurrent.h",
    "void nnet_gated(float *in_out, const float *x, int n, int gate)")
GRU_GATES = _kernel("nnet_recurrent.h",
    "void nnet_gru_gates(float *state, const float *in, float *recurrent, int n, int activation, "
    "int gate)")
GRU_UPDATE = _kernel("nnet_recurrent.h",
    "void nnet_gru_update(float *state, const float *z, const float *candidate, int n, int gate)")
LSTM_GATES = _kernel("nnet_recurrent.h",
    "void nnet_lstm_gates(float *state, float *in, int n, int activation, int gate)")
SPARSE_GRU = _kernel("nnet_sparse_gru.h",
    "void nnet_sparse_gru(const nnet_matrix *m, float *state, const float *in, float *gates, "
    "float *work, int activation, int gate)")
SMALL_LSTM = _kernel("nnet_small_lstm.h",
    "void nnet_small_lstm(const nnet_matrix *projection, const nnet_matrix *m, float *state, "
    "const float *in, float *work, int activation, int gate)")

_PUSHED = ("const nnet_queue *q, void *ring, int32_t *cursor, const void *in, int pitch, "
    "int steps, int tick")
RING_PUSH = _kernel("nnet_stream.h", f"int nnet_ring_push({_PUSHED})")
RING_ADVANCE = _kernel("nnet_stream.h", f"int nnet_ring_advance({_PUSHED})")
RING_TAKE = _kernel("nnet_stream.h",
    "void nnet_ring_take(const nnet_queue *q, int32_t *cursor, int positions)")
RING_READ = _kernel("nnet_stream.h",
    "void nnet_ring_read(const nnet_queue *q, void *out, const void *ring, const int32_t *cursor, "
    "int positions, int rows)")
INITIAL_STATE = _kernel("nnet_stream.h",
    "void nnet_initial_state(void *state, int32_t *started, const void *initial, int bytes)")

FRAME_ADVANCE = _kernel("nnet_frames.h",
    "int nnet_frame_advance(const nnet_queue *q, void *ring, int32_t *cursor, int mirror, "
    "int needed, int32_t *started, const void *in, int pitch, int steps, int tick)")
FRAME_READ = _kernel("nnet_frames.h",
    "void nnet_frame_read(const nnet_queue *q, void *out, const void *ring, const int32_t *cursor, "
    "int frames, int size, int dilation)")
OVERLAP_ADD = _kernel("nnet_overlap_add.h",
    "int nnet_overlap_add(float *out, float *sums, int32_t *skipped, const float *in, int pitch, "
    "int frames, int size, int hop, int skip, int tail, int channels, int tick, int first_tick)")
_PASS = ("int radix, float *out, const float *real, const float *imag, int step, "
    "const float *twiddles, int left, int done")
FFT_PASS = _kernel("nnet_fft.h", f"void nnet_fft_pass({_PASS})")
DFT_PASS = _kernel("nnet_fft.h", f"void nnet_dft_pass({_PASS}, const float *roots)")
RFFT_FINISH = _kernel("nnet_fft.h",
    "void nnet_rfft_finish(float *real, float *imag, const float *z, const float *twiddles, int n)")
IRFFT_START = _kernel("nnet_fft.h", "void nnet_irfft_start(float *z, const float *real, "
    "const float *imag, const float *twiddles, int n)")
IRFFT_FINISH = _kernel("nnet_fft.h", "void nnet_irfft_finish(float *out, const float *z, int n)")
FILTER_BANK = _kernel("nnet_filter_bank.h", "void nnet_filter_bank(float *out, const float *in, "
    "const float *weights, const int32_t *bands, int n)")
MICRO_SPECTRUM = _kernel("nnet_quant_frontend.h",
    "int nnet_micro_spectrum(int16_t *out, const int16_t *in, const int16_t *window, "
    "const int16_t *twiddles, int size, int fft_size)")
MICRO_BANDS = _kernel("nnet_quant_frontend.h",
    "void nnet_micro_bands(uint32_t *out, const int16_t *spectrum, const int16_t *edges, "
    "const int16_t *slopes, int n, int shift)")
MICRO_GAIN = _kernel("nnet_quant_frontend.h",
    "void nnet_micro_gain(uint32_t *levels, uint32_t *noise, int n, int bits, uint32_t even, "
    "uint32_t odd, uint32_t least_share, const int16_t *gains, int snr_shift)")
MICRO_LOG = _kernel("nnet_quant_frontend.h",
    "void nnet_micro_log(uint16_t *out, const uint32_t *levels, int n, const uint16_t *table, "
    "int correction, int shift)")

TILES = _kernel("nnet_time_tiles.h", "int nnet_tiles(int steps)")
SINGLE_STEPS = _kernel("nnet_time_tiles.h", "int nnet_single_steps(int steps)")
STEP_AFTER = _kernel("nnet_time_tiles.h", "int nnet_step_after(int tiles, int singles)")
TO_TILES = _kernel("nnet_time_tiles.h",
    "void nnet_to_tiles(float *out, const float *in, int pitch, int spacing, int channels, "
    "int steps)")
FROM_TILES = _kernel("nnet_time_tiles.h",
    "void nnet_from_tiles(float *out, int pitch, const float *in, int channels, int steps)")
HISTORY_WRITE = _kernel("nnet_time_tiles.h",
    "int nnet_history_write(float *history, int capacity, int at, const float *in, int channels, "
    "int steps)")
HISTORY_ADVANCE = _kernel("nnet_time_stream.h",
    "int nnet_history_advance(const nnet_queue *q, float *history, int32_t *cursor, "
    "const float *in, int steps, int tick)")
TIME_MATMUL = _kernel("nnet_time_matmul.h",
    "void nnet_time_matmul(const nnet_matrix *m, float *out, const float *in, "
    "const float *addend, int steps)")
TIME_CONV = _kernel("nnet_time_matmul.h",
    "void nnet_time_conv(const nnet_matrix *m, float *out, const float *history, int capacity, "
    "int channels, int dilation, int top, int step, const float *addend, int steps)")

_OPERANDS = "const void *a, int a_step, const void *b, int b_step, int n"
CONVERT = _kernel("nnet_typed.h",
    "void nnet_convert(void *out, int out_type, int out_step, const void *in, int type, "
    "int in_step, int n)")
SELECT = _kernel("nnet_typed.h",
    f"void nnet_select(void *out, int type, const uint8_t *condition, int condition_step, "
    f"{_OPERANDS})", "a b")
COMPARE = _kernel("nnet_typed.h",
    f"void nnet_compare(int function, void *out, int out_type, int type, {_OPERANDS})")
ARGMAX = _kernel("nnet_typed.h",
    "void nnet_argmax(void *out, int out_type, const void *in, int type, int rows, int pitch, "
    "int n)")
INTEGER_FILL = _kernel("nnet_typed.h",
    "void nnet_integer_fill(void *out, int type, int64_t value, int n)")
INTEGER_UNARY = _kernel("nnet_typed.h",
    "void nnet_integer_unary(int function, void *out, int type, const void *in, int n, "
    "int64_t low, int64_t high)", "in")
INTEGER_BINARY = _kernel("nnet_typed.h",
    f"void nnet_integer_binary(int function, void *out, int type, {_OPERANDS})", "a b")
INTEGER_REDUCE = _kernel("nnet_typed.h",
    "void nnet_integer_reduce(int reduction, void *out, int type, const void *in, int rows, "
    "int pitch, int n)")
INTEGER_ACCUMULATE = _kernel("nnet_typed.h",
    "void nnet_integer_accumulate(int reduction, void *total, int type, int32_t *seen, "
    "const void *in, int n)")
INTEGER_GEMV = _kernel("nnet_typed.h",
    "void nnet_integer_gemv(void *out, int type, const void *a, const void *b, int depth, "
    "int pitch, int n)")
ROW_OF_INTEGER = _kernel("nnet_typed.h",
    "int nnet_row_of_integer(const void *index, int type, int rows)")
COPY_BYTES = _kernel("nnet.c", "void nnet_copy_bytes(void *out, const void *in, int n)")

ROW_IS_DUE = _kernel("nnet_rows.h",
    "int nnet_row_is_due(int tick, int delay, int period, int height)")
ROW_AT = _kernel("nnet_rows.h", "int nnet_row_at(int tick, int delay, int period)")
ROW_SLOT = _kernel("nnet_rows.h", "int nnet_row_slot(int row, int kept)")
ROW_TOP = _kernel("nnet_rows.h", "int nnet_row_top(int row, int stride, int padding)")

_PRODUCT = "const nnet_int8_matrix *m, const nnet_epilogue *e, void *out, int out_pitch"
INT8_GEMM = _kernel("nnet_quant_matmul.h",
    f"void nnet_int8_gemm({_PRODUCT}, const int8_t *in, int in_pitch, int rows, void *work)")
INT16_GEMM = _kernel("nnet_quant_matmul.h",
    f"void nnet_int16_gemm({_PRODUCT}, const int16_t *in, int in_pitch, int rows, void *work)")
WIDE_GEMM = _kernel("nnet_quant_matmul.h",
    f"void nnet_wide_gemm({_PRODUCT}, const int16_t *in, int in_pitch, int rows)")
SPARSE_INTEGER_GEMV = _kernel("nnet_quant_matmul.h",
    "void nnet_sparse_integer_gemv(const nnet_int8_matrix *m, const nnet_epilogue *e, void *out, "
    "const void *in, int type, const uint16_t *indices, void *gathered, void *work)")
QUANT_IM2COL = _kernel("nnet_quant_window.h",
    "void nnet_quant_im2col(const nnet_window *w, void *out, int out_pitch, const void *in, "
    "int type, int32_t zero_point, int top, int first, int count)")
_TAPS = "const int16_t *kernel, const nnet_epilogue *e, int32_t zero_point"
SMALL_DEPTHWISE = {
    dtype: _kernel("nnet_quant_window.h",
        f"void nnet_{dtype}_depthwise(const nnet_window *w, void *out, int out_pitch, "
        f"const {dtype}_t *in, int top, int rows, {_TAPS}, {dtype}_t *padding)")
    for dtype in (DType.I8, DType.I16)
}
QUANT_DEPTHWISE = _kernel("nnet_quant_window.h",
    f"void nnet_quant_depthwise({_PLANE.replace('float', 'void')}, {_TAPS}, int type)")
QUANT_POOL = _kernel("nnet_quant_window.h",
    f"void nnet_quant_pool({_PLANE.replace('float', 'void')}, int type, int reduction)")
QUANT_BINARY = _kernel("nnet_quant_arithmetic.h",
    "void nnet_quant_binary(int sign, const nnet_rescaling *of_a, const nnet_rescaling *of_b, "
    f"const nnet_rescaling *of_out, void *out, int type, {_OPERANDS})", "a b")
QUANT_SUM = _kernel("nnet_quant_arithmetic.h",
    "void nnet_quant_sum(int32_t *out, int adds, const void *in, int type, int rows, int pitch, "
    "int n)")
QUANTIZE = _kernel("nnet_quant_convert.h",
    "void nnet_quantize(void *out, int type, const float *in, int n, const volatile float *scale, "
    "int32_t zero_point, int32_t low, int32_t high, int to_even)")
DEQUANTIZE = _kernel("nnet_quant_convert.h",
    "void nnet_dequantize(float *out, const void *in, int type, int n, const float *scale, "
    "int32_t zero_point)")
REQUANTIZE = _kernel("nnet_quant_convert.h",
    "void nnet_requantize(const nnet_rescaling *r, void *out, int out_type, const void *in, "
    "int type, int n, int32_t divisor)", "in")
REQUANTIZE_WIDE = _kernel("nnet_quant_convert.h",
    "void nnet_requantize_wide(const nnet_rescaling *r, int16_t *out, const int64_t *in, int n)")
TABLE = _kernel("nnet_quant_convert.h",
    "void nnet_table(void *out, const void *in, int n, const uint8_t *table)", "in")
LOGISTIC = _kernel("nnet_quant_activation.h",
    "void nnet_logistic(int16_t *out, const int16_t *in, int n, int32_t multiplier, "
    "int32_t shift, int is_tanh, const uint16_t *table)", "in")
INT8_SOFTMAX = _kernel("nnet_quant_activation.h",
    "void nnet_int8_softmax(void *out, int type, const int8_t *in, int n, "
    "const int32_t *exponentials)", "in")
INT16_SOFTMAX = _kernel("nnet_quant_activation.h",
    "void nnet_int16_softmax(int16_t *out, const int16_t *in, int n, int32_t multiplier, "
    "int32_t shift, const int16_t *tables)", "in")
INTEGER_LSTM = _kernel("nnet_quant_activation.h",
    "void nnet_integer_lstm(void *out, int type, int16_t *state, const int16_t *in, "
    "const int16_t *recurrent, int n, const nnet_rescaling *forget, "
    "const nnet_rescaling *candidate, const nnet_rescaling *hidden, int32_t cell_shift, "
    "int32_t cell_limit, const uint16_t *table)")
SAMPLED = _kernel("nnet_quant_function.h",
    "void nnet_sampled(void *out, int type, const int16_t *in, int n, const int16_t *table)", "in")
INTEGER_NORMALIZE = _kernel("nnet_quant_function.h",
    "void nnet_integer_normalize(int16_t *out, const int16_t *in, int n, int center, "
    "int32_t root_of_epsilon, int32_t gain)", "in")
_TERMS = "const int32_t *in, const int32_t *recurrent, int n"
_ACTIVATION, _GATE = "const nnet_sampled_function *activation", "const nnet_sampled_function *gate"
INTEGER_RNN_STATE = _kernel("nnet_quant_recurrent.h",
    f"void nnet_integer_rnn_state(int16_t *state, {_TERMS}, {_ACTIVATION})")
INTEGER_GRU_RESET = _kernel("nnet_quant_recurrent.h",
    f"void nnet_integer_gru_reset(int16_t *out, const int16_t *state, {_TERMS}, {_GATE})")
INTEGER_GRU_GATES = _kernel("nnet_quant_recurrent.h",
    f"void nnet_integer_gru_gates(int16_t *state, {_TERMS}, {_ACTIVATION}, {_GATE}, "
    "int resets_after)")
INTEGER_LSTM_GATES = _kernel("nnet_quant_recurrent.h",
    f"void nnet_integer_lstm_gates(int16_t *state, {_TERMS}, {_ACTIVATION}, {_GATE}, "
    "const nnet_sampled_function *closing, int cell_shift, int32_t cell_low, int32_t cell_high)")
# fmt: on


@dataclass(frozen=True)
class Symbol:
    """An enumerator of the runtime."""

    name: str


# Each element type's name in C, and its enumerator.
_ELEMENTS = {
    DType.F32: ("float", "NNET_F32"),
    DType.I8: ("int8_t", "NNET_I8"),
    DType.U8: ("uint8_t", "NNET_U8"),
    DType.I16: ("int16_t", "NNET_I16"),
    DType.U16: ("uint16_t", "NNET_U16"),
    DType.I32: ("int32_t", "NNET_I32"),
    DType.U32: ("uint32_t", "NNET_U32"),
    DType.I64: ("int64_t", "NNET_I64"),
    DType.U64: ("uint64_t", "NNET_U64"),
    DType.BOOL: ("uint8_t", "NNET_BOOL"),
}
C_TYPES = {dtype: ctype for dtype, (ctype, _) in _ELEMENTS.items()}
ELEMENT_TYPES = {dtype: Symbol(name) for dtype, (_, name) in _ELEMENTS.items()}
STORAGE = {
    "float32": Symbol("NNET_FLOAT32"),
    "float16": Symbol("NNET_FLOAT16"),
    "int8": Symbol("NNET_INT8"),
}
# The activations that matmuls and gates apply themselves.
FUSED = {
    IDENTITY: Symbol("NNET_IDENTITY"),
    Activation("relu"): Symbol("NNET_RELU"),
    Activation("clip", (0.0, 6.0)): Symbol("NNET_RELU6"),
    Activation("tanh"): Symbol("NNET_TANH"),
    Activation("coarse_tanh"): Symbol("NNET_COARSE_TANH"),
    Activation("sigmoid"): Symbol("NNET_SIGMOID"),
    Activation("hard_sigmoid", (0.2, 0.5)): Symbol("NNET_HARD_SIGMOID"),
}
REDUCTIONS = {
    "sum": Symbol("NNET_SUM"),
    "mean": Symbol("NNET_MEAN"),
    "max": Symbol("NNET_MAX"),
    "min": Symbol("NNET_MIN"),
    "product": Symbol("NNET_PRODUCT"),
    "first": Symbol("NNET_FIRST"),
    "last": Symbol("NNET_LAST"),
}
# What the kernels of nnet_typed.h take as their `function`.
TYPED_FUNCTIONS = {
    "add": Symbol("NNET_ADD"),
    "subtract": Symbol("NNET_SUBTRACT"),
    "multiply": Symbol("NNET_MULTIPLY"),
    "divide": Symbol("NNET_DIVIDE"),
    "floor_divide": Symbol("NNET_FLOOR_DIVIDE"),
    "modulo": Symbol("NNET_MODULO"),
    "power": Symbol("NNET_POWER"),
    "maximum": Symbol("NNET_MAXIMUM"),
    "minimum": Symbol("NNET_MINIMUM"),
    "if_nonzero": Symbol("NNET_IF_NONZERO"),
    "equal": Symbol("NNET_EQUAL"),
    "less": Symbol("NNET_LESS"),
    "less_equal": Symbol("NNET_LESS_EQUAL"),
    "abs": Symbol("NNET_ABS"),
    "sign": Symbol("NNET_SIGN"),
    "clip": Symbol("NNET_CLIP"),
}
