"""The priors in the form that ``pymc_extras.prior`` composes."""

from typing import Any

from pymc_pcprior._distribution.distribution import ScalarDistribution


class Prior:
    """A recipe for a variable, accepted wherever pymc-extras takes one of its own ``Prior``.

    Parameters
    ----------
    distribution : type
        One of this package's priors, such as ``pcp.PCStudentDF``.
    dims : str or tuple of str, optional
        The variable's dimensions.
    **arguments
        The prior's arguments. ``theta`` may be another recipe.

    Examples
    --------
    .. code-block:: python

        nu = Prior(pcp.PCStudentDF, threshold=10, tail_prob=0.2)
        with pm.Model():
            pymc_extras.prior.Prior("StudentT", nu=nu, mu=0, sigma=1).create_variable("effect")
    """

    def __init__(
        self,
        distribution: type[ScalarDistribution],
        dims: str | tuple[str, ...] = (),
        **arguments: Any,
    ) -> None:
        self.distribution, self.arguments = distribution, arguments
        self.dims = (dims,) if isinstance(dims, str) else tuple(dims)

    def create_variable(self, name: str, xdist: bool = False) -> Any:
        """Add the variable to the current model.

        Parameters
        ----------
        name : str
            Its name, which also prefixes those of any nested recipes.
        xdist : bool, default False
            Make it a ``pymc.dims`` variable.

        Returns
        -------
        TensorVariable or XTensorVariable
            The random variable.
        """
        from pymc_extras.prior import handle_dims

        arguments = dict(self.arguments)
        for key, value in arguments.items():
            if hasattr(value, "create_variable"):
                child = value.create_variable(f"{name}_{key}", xdist=xdist)
                arguments[key] = child if xdist else handle_dims(child, value.dims or (), self.dims)
        distribution: Any = self.distribution
        if xdist:
            from pymc_pcprior.dims import with_dims

            distribution = with_dims(distribution)
        return distribution(name, dims=self.dims or None, **arguments)
