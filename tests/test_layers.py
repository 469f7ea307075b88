import ast
from pathlib import Path

import pymc_pcprior

LAYERS = [
    "floats",
    "arviz_data blas_threads diagnostics inputs normal_series progress",
    "graph kernels",
    "laws orthant",
    "likelihoods priors",
    "reports",
    "bambi dims exact probit skew_laplace",
    "__init__ extras",
]


def test_imports_point_down():
    level = {name: k for k, names in enumerate(LAYERS) for name in names.split()}
    root = Path(pymc_pcprior.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("pymc_pcprior."):
                other = node.module.split(".")[1]
                assert other == own or level[other] < level[own], f"{path} imports {node.module}"
