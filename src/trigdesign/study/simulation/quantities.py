"""The names of the variables and columns in result files, with their descriptions.

J is the integrated variance of the fit, m the number of samples and A the design matrix. A value is
unresolved if it overflows or is beyond double precision.
"""

from collections.abc import Container

#: The NetCDF `long_name` attribute of each variable and coordinate.
LONG_NAMES = {
    "variance": "variance J of projection learning (inf: unresolved)",
    "unresolved": "1 where J overflows or double precision cannot resolve it",
    "overflow": "log10 of J, where J overflows and is known all the same",
    "undetermined": "1 where m has reached the dimension, but the distinct points have not",
    "failed": "1 where the trial raised an exception; its scores are then the worst possible",
    "failure_message": "exception that the trial raised",
    "failed_seed": "seed of a trial that raised an exception",
    "x": "sample point",
    "y": "value observed at the sample point",
    "weight": "weight that the method gave the sample point",
    "smaller": "points of the designs at the smaller sizes, one design after another",
    "smaller_size": "size of the design that the point belongs to",
    "bias": "squared error of the fit to noise-free values (inf: unresolved)",
    "error": "squared error of one fit to noisy values (inf: unresolved)",
    "fit_variance": "variance of the scheme's own linear fit (inf: unresolved)",
    "integration_error": "largest estimated relative error of error, bias and max_error",
    "least_error": "squared distance from the target to the space",
    "truncated": "J at m = dimension from a pseudo-inverse that drops small eigenvalues of A*A",
    "cutoff": "eigenvalues of A*A below this are dropped",
    "seed": "seed of the trial",
    "m": "number of samples",
    "axis": "input",
    "scheme": "label of the scheme",
    "order": "order of the space",
    "method": "sampling method",
    "nested": "1 if each design continues the one before",
    "dimension": "dimension of the space",
    "size": "number of samples in a trial",
    "samples": "number of samples in a trial",
    "bound": "no design of m samples has a lower J (NaN: no bound is known)",
    "design": "all the points of the first seed's trial",
}
#: Bias + J, which is computed from those two and not stored.
EXPECTED_ERROR = "expected_error"
#: The display title of each quantity.
QUANTITY_TITLES = {
    "variance": "Variance J",
    "fit_variance": "Variance of the fit",
    "bias": "Bias",
    EXPECTED_ERROR: "Bias + J",
    "error": "Squared error",
    "condition": "Condition number",
    "log_det": "Log det of the information",
    "max_error": "Largest error",
}
_TABLE_COLUMN_NAMES = {
    *("trials", "median", "mean", "efficiency", "outcome", "quantity", "study", "worst"),
    *("baseline", "metric", "ratio", "low", "high", "verdict", "seeds", "wins", "losses"),
}


def get_metric_name(reference: str) -> str:
    """Return a metric's variable name, which is `reference` without any `module:` prefix."""
    return reference.rpartition(":")[2]


def is_reserved_name(name: str) -> bool:
    """Return whether `name` collides with a built-in variable or column of the results.

    Every name that ends in `_low` or `_high` is reserved, for confidence limits.
    """
    return name in {*LONG_NAMES, *QUANTITY_TITLES, *_TABLE_COLUMN_NAMES} or name.endswith(
        ("_low", "_high")
    )


def get_option_column_name(key: str, varied_keys: Container[str]) -> str:
    """Return the column and coordinate name for the option `key` that a scheme varies.

    It has the prefix `option.` if `key` is reserved or is among the study's `varied_keys`.
    """
    return f"option.{key}" if key in varied_keys or is_reserved_name(key) else key


def get_location_statistic(name: str) -> str:
    """Return the statistic, "mean" or "median", that summarizes the quantity `name` over seeds.

    The realized error uses the mean, because that estimates the expected error.
    """
    return "mean" if name == "error" else "median"


def is_higher_better(name: str) -> bool:
    """Return whether higher values of the quantity `name` are the better ones."""
    return name == "log_det"


def get_long_name(name: object) -> str:
    """Return the description of the variable `name`, or the name itself if it has none."""
    return LONG_NAMES.get(str(name)) or QUANTITY_TITLES.get(str(name), str(name))
