"""Writes the files in this folder.

Needs Python 3.6 with keras==1.2.2, tensorflow==1.0.0, theano==0.9.0 and h5py==2.10.0:

    KERAS_BACKEND=tensorflow python make.py
    KERAS_BACKEND=theano THEANO_FLAGS=cxx=,optimizer=None python make.py

Each file holds its inputs and Keras's outputs in a group of its own, and is gzipped.
"""

import gzip
from pathlib import Path

import h5py
import keras
import numpy as np
from keras import layers as L
from keras.models import Model, Sequential


def image():
    keras.backend.set_image_dim_ordering("th" if keras.backend.backend() == "theano" else "tf")
    axis = 1 if keras.backend.backend() == "theano" else -1
    inner = Sequential([L.Dense(5, input_dim=20), L.BatchNormalization(), L.PReLU(), L.Dense(3)])
    return Sequential(
        [
            L.ZeroPadding2D((1, 0, 2, 1), input_shape=(8, 8, 8)),
            L.Convolution2D(4, 3, 2, subsample=(1, 2), activation="relu"),
            L.BatchNormalization(axis=axis),
            L.UpSampling2D(),
            L.AtrousConvolution2D(2, 3, 3, atrous_rate=(2, 2), bias=False),
            L.Convolution2D(2, 3, 3, border_mode="same"),
            L.MaxPooling2D((2, 3)),
            L.Dropout(0.5),
            L.Flatten(),
            inner,
        ]
    )


def sequence():
    words, sound = L.Input((9,), dtype="int32"), L.Input((20, 2))
    x = L.Bidirectional(L.LSTM(3, return_sequences=True))(L.Embedding(7, 4)(words))
    y = L.MaxPooling1D(2)(L.Convolution1D(6, 3)(sound))
    y = L.TimeDistributed(L.Dense(6))(L.GRU(4, return_sequences=True)(y))
    z = L.merge([L.merge([x, y], "mul"), y], "concat")
    last = L.LSTM(2, consume_less="gpu")(z), L.SimpleRNN(3, go_backwards=True)(z)
    return Model([words, sound], list(last))


def merged():
    branches = [Sequential([L.Dense(4, input_dim=n, activation="hard_sigmoid")]) for n in (3, 5)]
    return Sequential([L.Merge(branches, mode="sum"), L.Dense(2), L.Activation("softmax")])


random = np.random.RandomState(0)
for build in (image, sequence, merged):
    model, path = build(), Path(f"{build.__name__}_{keras.backend.backend()}.h5")
    for weight in model.weights:
        values = random.randn(*keras.backend.get_value(weight).shape) / 2
        keras.backend.set_value(weight, np.abs(values) if "running_std" in weight.name else values)
    inputs = [
        random.randint(0, 7, (3, 9))
        if "int" in str(x.dtype)
        else random.randn(3, *x._keras_shape[1:])
        for x in model.inputs
    ]
    outputs = model.predict(inputs)
    model.save(str(path))
    with h5py.File(str(path)) as file:
        for name, arrays in (("inputs", inputs), ("outputs", outputs)):
            for index, x in enumerate(arrays if isinstance(arrays, list) else [arrays]):
                file[f"reference/{name}/{index}"] = x
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
