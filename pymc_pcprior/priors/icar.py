"""The scaled intrinsic autoregression on a map, as the BYM2 model needs it."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from pymc_pcprior._inputs.limits import check_memory
from pymc_pcprior._inputs.parameters import by_label
from pymc_pcprior._typing import Floats

MAX_AREAS = 12_000


class ICARStructure(NamedTuple):
    """A spatial effect whose typical variance is 1, as :func:`icar_structure` returns it.

    Each connected component sums to 0 and is scaled by itself. An island is a standard normal.
    """

    #: For each area, the geometric mean of its component's ICAR variances; 1 for an island.
    #: Divide an unscaled ICAR effect by its square root.
    scaling: Floats
    #: The component of each area.
    component: NDArray[np.int32]
    #: The scaled effect is ``basis @ z``, for a standard normal ``z`` with one entry for each area.
    basis: Floats
    #: The eigenvalues of its covariance, which are the squared lengths of those columns.
    variances: Floats


def icar_structure(W: Any) -> ICARStructure:
    r"""The intrinsic autoregression on a map, scaled to a typical variance of 1 [1]_.

    A connected component with Laplacian :math:`Q` has the covariance :math:`Q^+ / c`, where
    :math:`c` is the geometric mean of the diagonal of the pseudo-inverse :math:`Q^+`.

    Parameters
    ----------
    W : array_like, DataFrame or sparse matrix
        The symmetric adjacency matrix of up to 12,000 areas.

    Returns
    -------
    ICARStructure

    Examples
    --------
    .. code-block:: python

        with pm.Model():
            effect = pcp.icar_structure(W).basis @ pm.Normal("z", shape=len(W))

    References
    ----------
    .. [1] Freni-Sterrantino, A., Ventrucci, M. and Rue, H. (2018). A note on intrinsic conditional
       autoregressive models for disconnected graphs. *Spatial and Spatio-temporal Epidemiology* 26,
       25-34.
    """
    if isinstance(W, pd.DataFrame) and set(map(str, W.index)) == set(map(str, W.columns)):
        W = by_label("W", W, list(W.index))
    W = W if scipy.sparse.issparse(W) else np.asarray(W, dtype=float)
    if W.ndim != 2 or W.shape[0] != W.shape[1]:
        raise ValueError(f"W must be a square adjacency matrix, but has shape {W.shape}.")
    if W.shape[0] > MAX_AREAS:
        raise ValueError(f"W has {W.shape[0]} areas, and the limit is {MAX_AREAS}.")
    W = scipy.sparse.csr_array(W, dtype=float)
    if not (np.isfinite(W.data) & (W.data >= 0)).all():
        raise ValueError("W must hold finite, non-negative weights, such as 0 and 1.")
    rows, columns = (abs(W - W.T) > 1e-12 * W.max()).nonzero()
    if rows.size:
        raise ValueError(
            f"W must be symmetric, but W[{rows[0]}, {columns[0]}] differs from W[{columns[0]}, {rows[0]}]. "
            "Use binary weights, not row-standardised ones."
        )
    rows, columns, weights = scipy.sparse.find(scipy.sparse.triu(W, 1))
    if not weights.size:
        raise ValueError("W has no neighbours, so there is no spatial effect.")
    return _decompose(W.shape[0], np.array([rows, columns, weights]).tobytes())


@lru_cache(maxsize=1)  # A model needs the same map twice: for the effect and for the prior.
def _decompose(size: int, edges: bytes) -> ICARStructure:
    check_memory(5 * size**2, "map", "Use fewer areas.")
    *ends, weights = np.frombuffer(edges).reshape(3, -1)
    upper = scipy.sparse.csr_array((weights, np.array(ends, dtype=int)), shape=(size, size))
    laplacian = scipy.sparse.csr_array(scipy.sparse.csgraph.laplacian(upper + upper.T))
    count, component = scipy.sparse.csgraph.connected_components(upper, directed=False)
    scaling, basis = np.ones(size), np.eye(size)
    for areas in (np.flatnonzero(component == k) for k in range(count)):
        if areas.size > 1:
            values, vectors = scipy.linalg.eigh(
                laplacian[np.ix_(areas, areas)].toarray(), driver="evd"
            )
            values[0] = np.inf  # The constant, which summing to 0 removes.
            vectors /= np.sqrt(values)
            scaling[areas] = scale = np.exp(np.log(np.vecdot(vectors, vectors)).mean())
            basis[np.ix_(areas, areas)] = vectors / np.sqrt(scale)
    structure = ICARStructure(scaling, component, basis, np.einsum("ij,ij->j", basis, basis))
    for array in structure:
        array.flags.writeable = False
    return structure
