"""Pure functions from graph to graph. None changes a result by more than rounding does."""

from collections.abc import Callable, Sequence

from nnetgen.ir import Graph
from nnetgen.passes.casts import absorb_casts
from nnetgen.passes.constants import fold_constants
from nnetgen.passes.delay import shorten_delay
from nnetgen.passes.filter_banks import find_filter_banks
from nnetgen.passes.fusion import fuse_activations
from nnetgen.passes.integer_forms import prepare_for_integers
from nnetgen.passes.layout import cancel_transposes
from nnetgen.passes.pooling import reduce_whole_images
from nnetgen.passes.scaling import fold_scaling_backward, fold_scaling_forward
from nnetgen.passes.settings import Settings
from nnetgen.passes.simplify import simplify
from nnetgen.passes.splitting import split_matmuls
from nnetgen.passes.tables import fold_embeddings, fold_one_hot

__all__ = ["BEFORE_CALIBRATION", "PASSES", "Pass", "Settings", "optimize"]

Pass = Callable[[Graph, Settings], Graph]

PASSES: tuple[Pass, ...] = (
    fold_constants,
    cancel_transposes,
    absorb_casts,
    simplify,
    shorten_delay,
    find_filter_banks,
    fold_one_hot,
    fold_scaling_backward,
    fold_scaling_forward,
    split_matmuls,
    fold_embeddings,
    reduce_whole_images,
    fuse_activations,
)
# Calibration needs the values before each activation, and rounds the mean of an image only once.
_AFTER_CALIBRATION = reduce_whole_images, fuse_activations
BEFORE_CALIBRATION = (*(x for x in PASSES if x not in _AFTER_CALIBRATION), prepare_for_integers)


def optimize(graph: Graph, settings: Settings, passes: Sequence[Pass] = PASSES) -> Graph:
    graph = graph.with_bodies(lambda body: optimize(body, settings, passes))
    for rewrite in passes:
        graph = rewrite(graph, settings)
    return graph
