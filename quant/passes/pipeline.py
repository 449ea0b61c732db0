"""The ordered list of passes that the output of every importer goes through.

A pass is a function from one `FloatGraph` to another with the same readout values. It returns its
argument if there is nothing to rewrite. To add one, write its module and list it in `PASSES`.
"""

from collections.abc import Callable

from quant.ir.graph import FloatGraph
from quant.passes.fold_batch_norm import fold_batch_norm
from quant.passes.fold_pooling import fold_pooling
from quant.passes.remove_dead_rows import remove_dead_rows
from quant.passes.remove_output_threshold import remove_output_threshold

type Pass = Callable[[FloatGraph], FloatGraph]

# The folding passes come first, because the others read the final weights.
PASSES: tuple[Pass, ...] = (
    fold_batch_norm,
    fold_pooling,
    remove_dead_rows,
    remove_output_threshold,
)


def apply_passes(graph: FloatGraph) -> FloatGraph:
    """Return `graph` after each of `PASSES`, in order."""
    for apply_pass in PASSES:
        graph = apply_pass(graph)
    return graph
