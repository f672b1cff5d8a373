"""`scipy.sparse.csgraph`. SciPy chooses the edges, and a length is the sum of their weights."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...marks import stop_gradient
from ..registry import Composite, register
from .implicit import moving_like, search
from .solves import as_it_is


def _edges(graph: Any) -> Any:
    """The key `row * n + column` of each edge, in order, and its weight."""
    if sparse.issparse(graph):
        entries = graph.tocsr().tocoo()
        rows, columns, weights = entries.row, entries.col, entries.data
    else:
        graph = np.asarray(graph, float)
        rows, columns = np.nonzero(np.isfinite(graph) & (graph != 0))
        weights = graph[rows, columns]
    keys = rows.astype(np.int64) * graph.shape[0] + columns
    order = np.argsort(keys)
    return np.append(keys[order], graph.shape[0] ** 2), np.append(weights[order], np.inf)


def _weights(graph: Any, starts: Any, ends: Any, directed: Any) -> Any:
    keys, weights = _edges(graph)
    both = []
    for rows, columns in [(starts, ends), (ends, starts)]:
        wanted = rows.astype(np.int64) * graph.shape[0] + columns
        places = np.searchsorted(keys, wanted)
        both.append(weights[np.where(keys[places] == wanted, places, -1)])
    return both[0] if directed else np.minimum(both[0], both[1])


def _lengths(graph: Any, found: Any, predecessors: Any, directed: Any) -> Any:
    """Sum the weights up each tree of predecessors, doubling the reach at each pass."""
    parents = np.atleast_2d(predecessors)
    trees, nodes = np.nonzero(parents >= 0)
    lengths, above = np.zeros(parents.shape), np.where(parents >= 0, parents, np.arange(parents.shape[1]))
    lengths[trees, nodes] = _weights(graph, parents[trees, nodes], nodes, directed)
    for _ in range(parents.shape[1].bit_length()):
        lengths = lengths + np.take_along_axis(lengths, above, 1)
        above = np.take_along_axis(above, above, 1)
    return moving_like(found, lengths.reshape(found.shape))


def _shortest_paths(solver: Any, parameters: str) -> None:
    def implementation(csgraph: Any, *args: Any, **options: Any) -> Any:
        graph, options = csgraph, {**dict(zip(parameters.split(), args)), **options}
        if np.ma.isMaskedArray(graph) or options.get("overwrite"):
            return as_it_is(solver, graph, **options)
        if options.get("unweighted"):
            return search(solver, stop_gradient(graph), **options)
        graph = graph if sparse.issparse(graph) else np.asarray(graph, float)
        found = search(solver, stop_gradient(graph), **{**options, "return_predecessors": True})
        lengths = _lengths(graph, found[0], found[1], options.get("directed", True))
        return (lengths, *found[1:]) if options.get("return_predecessors") else lengths

    register(solver, Composite(implementation, internal=True))


def _spanning_tree(csgraph: Any, overwrite: Any = False) -> Any:
    if overwrite:
        return as_it_is(_minimum_spanning_tree, csgraph, overwrite)
    graph = csgraph if sparse.issparse(csgraph) else np.asarray(csgraph, float)
    tree = search(_minimum_spanning_tree, stop_gradient(graph))
    rows = np.repeat(np.arange(tree.shape[0]), np.diff(tree.indptr))
    tree.data = moving_like(tree.data, _weights(graph, rows, tree.indices, False))
    return tree


_minimum_spanning_tree = csgraph.minimum_spanning_tree
_shortest_paths(csgraph.shortest_path, "method directed return_predecessors unweighted overwrite indices")
_shortest_paths(csgraph.floyd_warshall, "directed return_predecessors unweighted overwrite")
_shortest_paths(csgraph.dijkstra, "directed indices return_predecessors unweighted limit min_only")
_shortest_paths(csgraph.bellman_ford, "directed indices return_predecessors unweighted")
_shortest_paths(csgraph.johnson, "directed indices return_predecessors unweighted")
register(csgraph.minimum_spanning_tree, Composite(_spanning_tree, internal=True))
