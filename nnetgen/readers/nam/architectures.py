"""The architectures that a .nam file may name."""

from collections.abc import Callable, Sequence

import numpy as np

from nnetgen.errors import LayerError
from nnetgen.ir import Activation, Array, Builder
from nnetgen.ir.evaluator import values_of
from nnetgen.nn import norm
from nnetgen.nn.recurrent import Recurrent, run_cells
from nnetgen.readers.common.json_fields import Fields
from nnetgen.readers.nam.network import Kernel, Network, Signal
from nnetgen.readers.nam.wavenet import wavenet

# The player gives an LSTM half a second of silence. The limit is for a damaged rate.
_SETTLING_SECONDS, _MOST_SETTLING_STEPS = 0.5, 200_000
_SETTLING_BLOCK = 250


def _lstm(network: Network, config: Fields, x: Signal) -> Signal:
    units, cells, stored = config.size("hidden_size"), [], []
    for inputs in [config.size("input_size"), *[units] * (config.size("num_layers") - 1)]:
        weights, bias = network.take(4 * units, inputs + units).T, network.take(4 * units)
        functions = Activation("tanh"), Activation("sigmoid")
        cells.append(Recurrent("lstm", weights[:inputs], weights[inputs:], bias, None, *functions))
        stored += [network.take(1, units), network.take(1, units)]
    steps = min(int(_SETTLING_SECONDS * network.sample_rate), _MOST_SETTLING_STEPS)
    states = _settled(cells, stored, x.rest, steps)
    for number, cell in enumerate(cells):
        network.start(f"lstm_{number}", "LSTM")
        own = states[2 * number : 2 * number + 2]
        y = cell.lower(network.build, x.plain().node, [*map(network.build.real, own)]).sequence
        x = network.end(Signal(y, own[0].ravel().astype(float)))
    return _dense_head(network, config, x)


def _settled(
    cells: Sequence[Recurrent], states: list[Array], rest: Array, steps: int
) -> list[Array]:
    """The states after so many steps of silence. Most stop changing long before that."""
    build = Builder("lstm")
    for done in range(0, steps, _SETTLING_BLOCK):
        silence = build.real(np.tile(rest, (1, min(_SETTLING_BLOCK, steps - done), 1)))
        result, _ = run_cells(build, cells, silence, [*map(build.real, states)], None, False)
        before, states = states, values_of(result.states, {})
        if np.allclose(before, states, rtol=2e-7, atol=1e-9):
            break
    return states


def _dense_head(network: Network, config: Fields, x: Signal) -> Signal:
    network.start("head", "Linear")
    kernel = network.kernel(x.channels, config.size("out_channels", 1))
    return network.end(network.convolve(x, kernel))


def _convnet(network: Network, config: Fields, x: Signal) -> Signal:
    channels, normalizes = config.size("channels"), config.flag("batchnorm")
    for number, dilation in enumerate(config.sizes("dilations")):
        network.start(f"block_{number}", "ConvNet block")
        kernel = network.kernel(x.channels, channels, 2, not normalizes, config.size("groups", 1))
        x = network.convolve(x, kernel, dilation)
        x = _batch_norm(network, x) if normalizes else x
        x = network.end(network.apply(lambda y: network.activate(y, config.get("activation")), x))
    return _dense_head(network, config, x)


def _batch_norm(network: Network, x: Signal) -> Signal:
    (mean, variance, gamma, beta), epsilon = network.take(4, x.channels), network.take(1).item()
    return network.apply(
        lambda y: norm.batch_norm(network.build, y, [-1], (mean, variance), epsilon, gamma, beta), x
    )


def _impulse_response(network: Network, config: Fields, x: Signal) -> Signal:
    if (x.channels, config.size("out_channels", 1)) != (1, 1):
        raise LayerError("nnetgen reads a Linear model only with one channel")
    network.start("linear", "Linear")
    taps = network.take(config.size("receptive_field"), 1, 1)[::-1]
    bias = network.take(1) if config.flag("bias") else None
    return network.end(network.convolve(x, Kernel(taps, bias)))


ARCHITECTURES: dict[str, Callable[[Network, Fields, Signal], Signal]] = {
    "WaveNet": wavenet,
    "LSTM": _lstm,
    "ConvNet": _convnet,
    "Linear": _impulse_response,
}
