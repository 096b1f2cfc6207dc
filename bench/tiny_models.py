"""Makes MLPerf Tiny's shapes as int8 TFLite files: `python -m bench.tiny_models NAME...`"""

import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from tflite_micro.python.tflite_micro import runtime

from bench import models
from bench.cases import SLIDING, reference_path, tflite_path, window_path

EXAMPLES = 8


def mlperf_kws() -> Any:
    return keras.Sequential(models.dscnn())


def mlperf_vww() -> Any:
    """MobileNet V1 at a quarter of its width."""
    stack = [keras.Input((96, 96, 3)), layers.Conv2D(8, 3, 2, "same", activation="relu")]
    widths = (16, 32, 32, 64, 64, *[128] * 6, 256, 256)
    for block, width in enumerate(widths):
        stride = 2 if block in (1, 3, 5, 11) else 1
        stack.append(layers.DepthwiseConv2D(3, stride, "same", activation="relu"))
        stack.append(layers.Conv2D(width, 1, activation="relu"))
    return keras.Sequential(
        [*stack, layers.AveragePooling2D(3), layers.Flatten(), layers.Dense(2, "softmax")]
    )


def mlperf_resnet8() -> Any:
    image = keras.Input((32, 32, 3))
    x = layers.Conv2D(16, 3, padding="same", activation="relu")(image)
    for width, stride in ((16, 1), (32, 2), (64, 2)):
        y = layers.Conv2D(width, 3, stride, "same", activation="relu")(x)
        y = layers.Conv2D(width, 3, padding="same")(y)
        x = layers.ReLU()(y + (layers.Conv2D(width, 1, stride)(x) if stride > 1 else x))
    pooled = layers.Flatten()(layers.AveragePooling2D(8)(x))
    return keras.Model(image, layers.Dense(10, "softmax")(pooled))


def mlperf_sww() -> Any:
    stack = [keras.Input((30, 1, 40))]
    for taps, width in ((3, 128), (5, 128), (10, 128), (15, 32)):
        stack += [layers.DepthwiseConv2D((taps, 1)), layers.Conv2D(width, 1, activation="relu")]
    return keras.Sequential([*stack, layers.Flatten(), layers.Dense(3, "softmax")])


def mlperf_ad() -> Any:
    return keras.Sequential(models.mlp())


MAKERS = {x.__name__: x for x in (mlperf_kws, mlperf_vww, mlperf_resnet8, mlperf_sww, mlperf_ad)}


def quantized(model: Any, random: np.random.Generator, flat: bool = True) -> bytes:
    """c/litert.c needs flat ports, with these names."""
    shape = 1, *model.input_shape[1:]
    port = tf.TensorSpec((1, np.prod(shape)) if flat else shape, name="in0")
    kinds = model.trainable_variables, model.non_trainable_variables
    weights = [[variable.numpy() for variable in variables] for variables in kinds]

    def frozen(x: Any) -> dict[str, Any]:
        return {"out0": model.stateless_call(*weights, tf.reshape(x, shape))[0]}

    function = tf.function(frozen, [port], autograph=False).get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    data = random.standard_normal((EXAMPLES, 1, *port.shape), np.float32)
    converter.representative_dataset = lambda: map(list, data)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def make(name: str) -> None:
    random = np.random.default_rng(0)
    model = models.randomized(MAKERS[name](), random, 2)
    tflite_path(name).parent.mkdir(parents=True, exist_ok=True)
    tflite_path(name).write_bytes(quantized(model, random))
    micro, outputs = runtime.Interpreter.from_file(str(tflite_path(name))), []
    inputs = random.integers(-64, 64, (EXAMPLES, np.prod(model.input_shape[1:])), np.int8)
    for x in inputs:
        micro.set_input(x[None], 0)
        micro.invoke()
        outputs.append(micro.get_output(0)[0])
    if name == SLIDING:
        window_path(name).write_bytes(quantized(model, random, flat=False))
    parameters = model.count_params()
    np.savez(
        reference_path(name), inputs=inputs, expected=outputs, streams=False, parameters=parameters
    )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        make(argument)
